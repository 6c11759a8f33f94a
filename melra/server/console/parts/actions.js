// What can be done about a run or a node.

import { commands } from "./commands.js";

export const runActions = () => null;
export const runNotice = () => null;
export const runCommands = ({ next }) => commands(next.filter(({ nodeId }) => !nodeId));
export const nodeActions = (run, nodeId, next) => commands(next);
