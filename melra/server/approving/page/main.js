// Signs in, follows the list, and shows the task that the operator chooses. It never chooses one.

import { h, render } from "/assets/lib/dom.js";
import { meta, notice } from "/assets/parts/blocks.js";
import * as api from "./api.js";
import { Decision } from "./decision.js";
import { Queue } from "./queue.js";
import { sheet } from "./sheet.js";
import { sentence } from "./pieces.js";

const POLL_MS = 1000;

const find = (selector) => document.querySelector(selector);
const [main, pane] = [find("main"), find("#sheet")];
const queue = new Queue(find("#queue"), choose);
let chosen = null;
let decision = null;

async function choose(id) {
  [chosen, decision] = [id, null];
  queue.choose(id);
  main.classList.toggle("has-choice", id !== null);
  if (id === null) {
    const hint = "Choose one to see exactly what it would do.";
    pane.replaceChildren(notice("shield", "No task is open", hint));
    return;
  }
  const back = h("button", { class: "back more", onclick: () => choose(null) }, "← The list");
  pane.replaceChildren(back);
  const task = await api.task(id).catch((error) => error);
  if (chosen !== id) return;
  if (task instanceof Error) {
    pane.replaceChildren(back, notice("warning", "Cannot be shown", sentence(task)));
    return;
  }
  decision = new Decision(task, {
    onOutcome: (verdict) => queue.settle(id, verdict),
    onLookAgain: () => choose(id),
  });
  pane.replaceChildren(back, sheet(task, decision.element));
  pane.focus({ preventScroll: true });
  scrollTo(0, 0);
}

async function refresh() {
  const listing = await api.waiting();
  queue.update(listing);
  render(find("#identity"), [...meta(listing.operator, listing.home).children]);
  document.title = `${listing.tasks.length ? `(${listing.tasks.length}) ` : ""}Approvals · MELRA`;
  main.hidden = false;
  await decision?.follow(listing.tasks);
}

async function follow() {
  try {
    await refresh();
    showConnection("live", "Live");
  } catch (error) {
    if (error.status === 401) return lockOut(error);
    showConnection("lost", "Not live", h("p", { class: "banner tone-wait" }, sentence(error)));
  }
  setTimeout(follow, POLL_MS);
}

function lockOut(error) {
  const title = error.code === "link_used" ? "This link has been used" : "Not signed in";
  main.remove();
  showConnection("signed-out", "", notice("lock", title, sentence(error)));
}

function showConnection(state, label, trouble) {
  document.documentElement.dataset.connection = state;
  render(find("#connection"), label);
  render(find("#trouble"), trouble);
}

// A new link to the same port differs only in its fragment, for which a browser loads nothing.
addEventListener("hashchange", () => location.reload());
choose(null);
api.enter().then(follow, lockOut);
