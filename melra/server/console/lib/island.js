// A part of a page that loads and draws itself, and that `render` leaves alone.

import { h, ISLAND } from "./dom.js";

/**
 * `start(element, signal)` is called once it is on the page, and may give a function to be called
 * whenever it is rendered with another `version`. Another `key` makes it begin again.
 */
export function island(key, version, start) {
  const element = h(ISLAND, { "data-key": JSON.stringify(key), "data-version": version });
  return Object.assign(element, { start });
}

customElements.define(
  ISLAND,
  class extends HTMLElement {
    static observedAttributes = ["data-version"];
    #leaving;
    #onNews;

    connectedCallback() {
      this.#leaving = new AbortController();
      this.#onNews = this.start(this, this.#leaving.signal);
    }

    disconnectedCallback() {
      this.#leaving.abort();
    }

    // Without this, a move would count as leaving and coming back.
    connectedMoveCallback() {}

    attributeChangedCallback() {
      this.#onNews?.();
    }
  },
);
