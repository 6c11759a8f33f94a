// What the pages about the whole store share.

import { h, render } from "../lib/dom.js";
import { keepFresh } from "../lib/fresh.js";
import { failure, loading, quiet, setTitle } from "./blocks.js";

/** `load` gives what is under the heading. Gives a function that loads it again now. */
export function storePage(root, signal, { title, about, trail, everyMs, load }) {
  const body = h("div", { class: "stack" }, loading());
  setTitle(title);
  root.append(
    h("header", { class: "heading" }, trail, h("h1", {}, title), about && quiet(about)),
    body,
  );
  return keepFresh({
    signal,
    everyMs,
    load: async () => render(body, await load()),
    refused: (error) => render(body, failure(error)),
  });
}

/** A list in a card, or else what `empty` gives. */
export function entries(label, items, empty) {
  const list = items.length > 0 ? h("ul", { class: "entries" }, items) : empty;
  return h("section", { class: "card flush", "aria-label": label }, list);
}
