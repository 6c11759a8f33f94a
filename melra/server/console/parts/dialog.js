// The one place where something is decided. No address leads to it, and Back closes it.

import { connection } from "../lib/api.js";
import { h, render } from "../lib/dom.js";
import { callout, sentence } from "./blocks.js";
import { icon } from "./icons.js";

// So that the second half of a double click cannot land on a button that has only just appeared.
const ARMING_MS = 600;
const NO_ANSWER = "The console did not answer, so this may have been recorded. Look before you try again.";

export class Dialog {
  body = h("div", { class: "dialog-body" });
  foot = h("footer", { tabindex: -1 });
  #element;
  #closing = new AbortController();
  signal = this.#closing.signal;

  constructor(title) {
    const close = h("button", { class: "icon-button", "aria-label": "Close", onclick: () => this.close() }, icon("close"));
    const heading = h("header", {}, h("h2", { tabindex: -1, autofocus: "" }, title), close);
    this.#element = h("dialog", { "aria-label": title }, heading, this.body, this.foot);
    this.#element.addEventListener("close", () => this.close());
    this.#element.addEventListener("click", (event) => this.#onClick(event));
    document.body.append(this.#element);
    this.#element.showModal();
    history.pushState(history.state, "");
    for (const type of ["popstate", "hashchange"]) {
      addEventListener(type, () => this.#remove(), { signal: this.signal });
    }
  }

  close() {
    if (this.signal.aborted) return;
    this.#remove();
    history.back();
  }

  /**
   * Ends it with `fields`, and buttons that work after a moment. Each is `{label, look, perform}`.
   * If `perform` throws, that is shown, and they work again.
   */
  ask(fields, buttons) {
    const controls = h("fieldset", { disabled: "" });
    const problem = h("div", { role: "alert" });

    const press = async (perform) => {
      const unfit = [...this.#element.querySelectorAll("input, textarea")].find((it) => !it.reportValidity());
      if (unfit) return;
      controls.disabled = true;
      render(problem);
      try {
        await perform();
      } catch (error) {
        render(problem, callout("bad", error.status === 0 ? NO_ANSWER : sentence(error)));
        controls.disabled = false;
      }
      connection.dispatchEvent(new Event("decided"));
      this.foot.focus({ preventScroll: true });
    };

    for (const { label, look = "primary", perform } of buttons) {
      controls.append(h("button", { class: `button ${look}`, onclick: () => press(perform) }, label));
    }
    this.foot.replaceChildren(h("div", { class: "stack" }, fields, problem, controls));
    setTimeout(() => (controls.disabled = false), ARMING_MS);
  }

  /** In place of the buttons. */
  tell(...content) {
    const told = h("div", { class: "stack", role: "status" }, content);
    this.foot.replaceChildren(told);
    // Part of it may have yet to load.
    new ResizeObserver(() => told.isConnected && this.foot.scrollIntoView({ block: "nearest" })).observe(told);
  }

  /** A link takes the dialog's step in the history, so Back does not stop there. */
  #onClick(event) {
    const link = event.target.closest("a[href^='#']");
    if (!link || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    if (link.href === location.href) return this.close();
    history.replaceState(null, "");
    location.replace(link.href);
  }

  #remove() {
    this.#closing.abort();
    this.#element.close();
    this.#element.remove();
  }
}

/** For what has no more to it than one button. `look` is "danger" if it cannot be taken back. */
export function confirm({ title, body, label, look, perform }) {
  const dialog = new Dialog(title);
  render(dialog.body, h("section", { class: "stack" }, body));
  dialog.ask(null, [{ label, look, perform: () => perform().then(() => dialog.close()) }]);
}
