// What a map, or an item of one, holds: a page at a time, with what has gone wrong first.

import { review } from "../deciding/approving.js";
import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { isOperator } from "../lib/key.js";
import { number, sum } from "../lib/text.js";
import { quiet } from "./blocks.js";
import { elapsedOf } from "./elapsed.js";
import { icon } from "./icons.js";
import { asStored, sizeOf } from "./nodes.js";
import { moveInList, pager } from "./paging.js";
import { byGravity, chip, lookOf } from "./status.js";

const PAGE_ROWS = 20;
const MOST_REVIEWED = 100;

/** It keeps its filter and its page while one of its members is looked at. */
export class Members {
  #query = { status: "", search: "", offset: 0 };
  #isRevealed = false;
  #page;
  #signal;
  #path;
  #changed;

  /** `path` is that of the node in the API. */
  constructor(signal, path, changed) {
    [this.#signal, this.#path, this.#changed] = [signal, path, changed];
  }

  async load(seen) {
    const { status, ...rest } = this.#query;
    const query = { limit: PAGE_ROWS, status: asStored(status), ...rest };
    const page = await get(
      this.#signal,
      [...this.#path, this.#isRevealed ? "arguments" : "items"],
      query,
    );
    this.#page = { ...page, parts: page.parts.map(seen) };
  }

  view({ id, type, counts }, select) {
    const noun = type === "item" ? "Steps" : "Items";
    const page = this.#page;
    return h(
      "section",
      { class: "members", "data-key": id, "aria-label": noun },
      h("header", {}, h("h3", {}, noun), isOperator && this.#revealButton()),
      h("div", { class: "chips" }, this.#chips(counts)),
      isOperator && counts.awaiting_approval > 1 && this.#reviewButton(counts.awaiting_approval),
      sum(counts) > PAGE_ROWS && this.#searchField(),
      page?.total === 0 && quiet(sum(counts) ? "None of them match." : "It had nothing to go through."),
      page?.total > 0 &&
        h(
          "ul",
          { onkeydown: moveInList },
          page.parts.map((each) => row(each, select)),
        ),
      page && pager(page, PAGE_ROWS, (offset) => this.#ask({ offset })),
    );
  }

  #ask(change) {
    Object.assign(this.#query, { offset: 0 }, change);
    this.#changed();
  }

  #chips(counts) {
    const { status: chosen } = this.#query;
    // One that has emptied stays, or its filter could not be lifted.
    return byGravity({ ...(chosen && { [chosen]: 0 }), ...counts }).map(([status, total]) =>
      chip("button", status, total, {
        "aria-pressed": String(status === chosen),
        onclick: () => this.#ask({ status: status === chosen ? "" : status }),
      }),
    );
  }

  #searchField() {
    const input = h("input", {
      type: "text",
      "aria-label": "Filter by key",
      placeholder: "Filter by key",
      spellcheck: "false",
      maxlength: 200,
      value: this.#query.search,
      oninput: ({ target }) => this.#ask({ search: target.value }),
    });
    return h("label", { class: "search" }, icon("search"), input);
  }

  #reviewButton(total) {
    const onclick = async () => {
      const query = { status: "awaiting_approval", limit: MOST_REVIEWED };
      // The page says so if the server has gone.
      const page = await get(this.#signal, [...this.#path, "items"], query).catch(() => null);
      const ids = page?.parts.map(({ toApprove }) => toApprove).filter(Boolean);
      if (ids?.length) review(ids);
    };
    const which = total > MOST_REVIEWED ? `the first ${MOST_REVIEWED}` : `all ${number(total)}`;
    const button = h(
      "button",
      { class: "button primary", onclick },
      icon("shield"),
      `Review ${which}…`,
    );
    return h("div", { class: "buttons", "data-key": "review" }, button);
  }

  #revealButton() {
    const onclick = () => {
      this.#isRevealed = !this.#isRevealed;
      this.#changed();
    };
    return h(
      "button",
      { class: "as-link", onclick },
      `${this.#isRevealed ? "Hide" : "Show"} arguments`,
    );
  }
}

function row(part, select) {
  const { label, tone, shape } = lookOf(part.status);
  const holds = part.counts && sizeOf(part);
  const trouble = [part.at, part.error].filter(Boolean).join(": ");
  return h(
    "li",
    { "data-key": part.id },
    h(
      "button",
      { class: `tone-${tone}`, onclick: () => select(part.id) },
      icon(shape),
      h("strong", {}, part.name),
      h("span", { class: "state" }, [holds, label, elapsedOf(part)].filter(Boolean).join(" · ")),
      part.arguments && h("code", {}, part.arguments),
      trouble && h("span", { class: "trouble" }, trouble),
    ),
  );
}
