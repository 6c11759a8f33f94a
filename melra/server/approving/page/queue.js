// The list. No row moves by itself: new ones go last, and old ones stay until they are cleared.

import { h, render } from "/assets/lib/dom.js";
import { number } from "/assets/lib/text.js";
import { inline } from "./exact.js";
import { risk, tag, VERDICTS } from "./pieces.js";

const GONE = ["idle", "ring", "No longer listed"];

export class Queue {
  #element;
  #onChoose;
  #rows = new Map();
  #verdicts = new Map();
  #waiting = new Set();
  #truncated = false;
  #chosen = null;

  constructor(element, onChoose) {
    this.#element = element;
    this.#onChoose = onChoose;
  }

  update({ tasks, truncated }) {
    for (const task of tasks) this.#rows.set(task.id, task);
    this.#waiting = new Set(tasks.map(({ id }) => id));
    this.#truncated = truncated;
    this.#draw();
  }

  choose(id) {
    this.#chosen = id;
    this.#draw();
  }

  settle(id, verdict) {
    this.#verdicts.set(id, verdict);
    this.#waiting.delete(id);
    this.#draw();
  }

  #clear() {
    this.#rows = new Map([...this.#rows].filter(([id]) => this.#waiting.has(id)));
    this.#draw();
  }

  #draw() {
    const [rows, total] = [[...this.#rows.values()], number(this.#waiting.size)];
    const hasFinished = rows.length > this.#waiting.size;
    const clear = h("button", { class: "more", onclick: () => this.#clear() }, "Clear finished");
    render(
      this.#element,
      h("h2", {}, `${total}${this.#truncated ? "+" : ""} waiting`, hasFinished && clear),
      h("ul", {}, rows.map((task) => h("li", { "data-key": task.id }, this.#row(task)))),
      rows.length === 0 && h("p", {}, "Nothing awaits approval. New tasks appear by themselves."),
      this.#truncated && h("p", {}, `These are the newest ${total}. Others follow as you decide.`),
    );
  }

  #row(task) {
    const isWaiting = this.#waiting.has(task.id);
    const attributes = {
      class: isWaiting ? "row" : "row finished",
      "aria-current": String(task.id === this.#chosen),
      onclick: () => this.#onChoose(task.id),
    };
    if (task.error) {
      return h("button", attributes, h("strong", {}, "Cannot be read"), h("code", {}, task.id));
    }
    return h(
      "button",
      attributes,
      h("strong", {}, task.capability),
      isWaiting ? risk(task.risk) : tag(...(VERDICTS[this.#verdicts.get(task.id)] ?? GONE)),
      h("code", {}, inline(task.targets.join(" → "))),
      h("q", {}, task.goal),
      h("small", {}, `${task.mode} · `, inline(task.workspace)),
    );
  }
}
