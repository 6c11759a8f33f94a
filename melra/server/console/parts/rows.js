// Runs and tasks as the rows of a list.

import { h } from "../lib/dom.js";
import { runLink, taskLink } from "../lib/routes.js";
import { shortId, titleOf } from "../lib/text.js";
import { code, meta, when } from "./blocks.js";
import { optionsOf, waiting } from "./holdups.js";
import { badge, statusOf } from "./status.js";
import { workspaceOf } from "./workspaces.js";

export function rows(items) {
  return h("ul", { class: "rows", onkeydown: moveFocus }, items);
}

// The row of a damaged stream has only an id, a status, a time and an error.
export function runRow(run) {
  const details = [code(shortId(run.id)), run.error, waiting(run.waitsFor), ...optionsOf(run)];
  return row(run, runLink(run.id), run.name ?? "Unreadable run", ...details);
}

export function taskRow(task) {
  const { id, contract, request, nodeId, workflowId } = task;
  if (!contract) return row(task, taskLink(id), "Unreadable task", code(shortId(id)), task.error);
  const title = titleOf(request.goal, nodeId);
  const place = workflowId && [title !== nodeId && h("bdi", {}, nodeId), " in ", h("bdi", {}, shortId(workflowId))];
  return row(task, taskLink(id), title, place, code(contract.capability), contract.target);
}

function row(item, href, title, ...details) {
  return h(
    "li",
    { "data-key": item.id },
    h("a", { href }, h("strong", {}, title), meta(workspaceOf(item), ...details), badge(statusOf(item)), when(item.updatedAt)),
  );
}

function moveFocus(event) {
  const item = event.target.closest("li");
  const next = { ArrowDown: item.nextElementSibling, ArrowUp: item.previousElementSibling };
  if (!next[event.key]) return;
  event.preventDefault();
  next[event.key].firstElementChild.focus();
}
