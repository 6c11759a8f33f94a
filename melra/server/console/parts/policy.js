// What policy made of an operation, in words.

import { inWords } from "../lib/text.js";

const OUTCOMES = { allow: "Allowed", confirm: "Allowed once approved", deny: "Denied" };
const EFFECTS = { read: "Read", mutate: "Change", destructive: "Destructive change" };
const REASONS = {
  read_only_operation: "It only reads",
  called_by_workflow: "The workflow's own code called it",
  preapproved: "A rule of the policy approves it in advance",
  explicit_approval_required: "Policy asks for a person's approval of this change",
  step_requires_approval: "The step itself asks for approval",
};

export const outcomeOf = ({ outcome }) => OUTCOMES[outcome] ?? inWords(outcome);
export const reasonOf = ({ reason }) => REASONS[reason] ?? inWords(reason);
export const effectOf = ({ effect, risk }) => `${EFFECTS[effect] ?? inWords(effect)}, ${risk} risk`;
