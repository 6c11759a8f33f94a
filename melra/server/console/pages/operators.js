// The pages about the whole store, which only its operator has.

import { approvalsPage } from "./approvals.js";
import { hostsPage } from "./hosts.js";
import { limitsPage } from "./limits.js";
import { schedulesPage } from "./schedules.js";

export const PAGES = new Map([
  ["approvals", approvalsPage],
  ["limits", limitsPage],
  ["schedules", schedulesPage],
  ["hosts", hostsPage],
]);
