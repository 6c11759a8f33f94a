// What is hidden of a task, on request.

import { commands } from "./commands.js";

export const revealPanel = ({ id }) =>
  commands([{ command: `melra inspect ${id} --reveal`, why: "see its arguments and result" }]);
