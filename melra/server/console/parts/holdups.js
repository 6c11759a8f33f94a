// What a run or a task waits for when that is not a person, and how a run was launched.

import { count, duration, moment } from "../lib/text.js";

export function waiting(holdup) {
  if (!holdup) return undefined;
  const { kind, until, reference, limit, tasks, secrets } = holdup;
  if (kind === "delay") return `Delayed until ${moment(until)}`;
  if (kind === "code") return `Waits for a worker that has ${reference}`;
  if (kind === "worker") return `Waits for a worker${secrets ? ` with ${secrets.join(", ")} set` : ""}`;
  if (kind === "message") return `Waits for a message on ${holdup.topics.join(" or ")}`;
  if (kind === "child" && holdup.children > 1) return `Waits for ${holdup.children} children`;
  if (kind === "child") return `Waits for its child ${holdup.name}, which is ${holdup.status}`;
  const who = tasks > 1 ? `${count(tasks, "task")} wait, the first` : "Waits";
  return `${who} for the limit ${limit}`;
}

export function optionsOf({ priority, timeoutMs, labels = {} }) {
  return [
    priority && `Priority ${priority}`,
    timeoutMs && `Timeout ${duration(timeoutMs)}`,
    ...Object.entries(labels).map(([name, value]) => `${name}=${value}`),
  ];
}
