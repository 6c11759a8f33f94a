// Turning the pages of a list whose length is known.

import { h } from "../lib/dom.js";
import { number } from "../lib/text.js";
import { step } from "./blocks.js";

export function pager({ offset, total }, size, turnTo) {
  if (total <= size) return null;
  const last = Math.min(offset + size, total);
  const to = (place) => () => turnTo(place);
  const hasMany = total > 2 * size;
  return h(
    "footer",
    { class: "pager" },
    h("span", {}, `${number(offset + 1)} to ${number(last)} of ${number(total)}`),
    hasMany && step("First", offset > 0 && to(0)),
    step("Previous", offset > 0 && to(offset - size)),
    step("Next", last < total && to(last)),
    hasMany && step("Last", last < total && to(total - 1)),
  );
}

/** For a list whose items each begin with their button. */
export function moveInList(event) {
  const item = event.target.closest("li");
  const next = { ArrowDown: item?.nextElementSibling, ArrowUp: item?.previousElementSibling }[
    event.key
  ];
  if (!next) return;
  event.preventDefault();
  next.querySelector("button").focus();
}
