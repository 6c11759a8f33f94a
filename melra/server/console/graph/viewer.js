// A graph that scrolls and zooms. Only what is in view is in the page.

import { h, render } from "../lib/dom.js";
import { icon } from "../parts/icons.js";
import { drawing, elementId } from "./drawing.js";
import { layOut, NODE_HEIGHT } from "./layout.js";
import { destination, next } from "./moves.js";

const ZOOM = { least: 0.4, readable: 0.75, most: 1.6, step: 1.25 };
const DRAWN_BEYOND_VIEW = 200;
const MOVES = new Set(["ArrowLeft", "ArrowRight", "ArrowUp", "ArrowDown", "Home", "End", "n", "p"]);

export class Viewer {
  #canvas = h("div", { class: "canvas" });
  #extent = h("div", { class: "extent" }, this.#canvas);
  #port = h("div", { class: "port", role: "listbox", tabindex: 0, "aria-label": "Nodes" }, this.#extent);
  #nodes = new Map();
  #layout;
  #edges;
  #selectedId;
  #zoom = 1;
  #frame;
  #onSelect;

  constructor({ signal, onSelect, onTap, onEnter }) {
    this.#onSelect = onSelect;
    const zooms = [
      ["+", "Zoom in", "plus", () => this.#zoomTo(this.#zoom * ZOOM.step)],
      ["-", "Zoom out", "minus", () => this.#zoomTo(this.#zoom / ZOOM.step)],
      ["0", "Zoom to fit", "fit", () => this.#zoomTo(this.#fittingZoom())],
    ];
    const buttons = zooms.map(([, label, shape, onclick]) =>
      h("button", { class: "icon-button", title: label, "aria-label": label, onclick }, icon(shape)),
    );
    this.element = h("div", { class: "graph" }, this.#port, h("div", { class: "zoom" }, buttons));

    const actions = new Map([...zooms.map((each) => [each[0], each[3]]), ["Enter", onEnter]]);
    this.#port.onkeydown = (event) => this.#press(event, actions);
    this.#port.onclick = ({ target }) => {
      const node = target.closest(".node");
      if (node) onTap(node.dataset.key);
    };
    this.#port.onscroll = () => this.#drawSoon();
    this.#port.onpointermove = ({ pointerType, buttons, movementX, movementY }) => {
      if (pointerType === "mouse" && buttons === 1) this.#port.scrollBy(-movementX, -movementY);
    };
    const resizes = new ResizeObserver(() => this.#drawSoon());
    resizes.observe(this.#port);
    signal.addEventListener("abort", () => resizes.disconnect());
  }

  show(nodes, edges) {
    const isFirst = !this.#layout;
    if (isFirst || shapeOf(nodes, edges) !== shapeOf(this.#nodes, this.#edges)) {
      this.#layout = layOut(nodes, edges);
    }
    [this.#nodes, this.#edges] = [nodes, edges];
    if (isFirst) this.#zoom = this.#fittingZoom() < ZOOM.readable ? 1 : this.#fittingZoom();
    this.#draw();
  }

  /** Shows it as selected, and tells nobody. */
  mark(id) {
    const place = this.#layout.places.get(id);
    if (!place) return;
    this.#selectedId = id;
    this.#bringIntoView(place);
    this.#draw();
  }

  /** `fits` is given an id and its node. Tells whether one did. */
  selectNext(fits) {
    const test = ({ id }) => fits(id, this.#nodes.get(id));
    const found = next(this.#layout.inOrder, this.#selected, test);
    if (found) this.#onSelect(found.id);
    return Boolean(found);
  }

  get #selected() {
    // A run that continues as new leaves its nodes behind.
    return this.#layout.places.get(this.#selectedId) ?? this.#layout.inOrder[0];
  }

  #press(event, actions) {
    const { key, ctrlKey, metaKey, altKey } = event;
    if (ctrlKey || metaKey || altKey || !(MOVES.has(key) || actions.has(key))) return;
    event.preventDefault();
    if (actions.has(key)) actions.get(key)();
    else this.#move(key);
  }

  #move(key) {
    const to = destination(key, this.#selected, this.#layout, this.#nodes);
    if (to) this.#onSelect(to.id);
  }

  #fittingZoom() {
    const { clientWidth, clientHeight } = this.#port;
    return Math.min(1, clientWidth / this.#layout.width, clientHeight / this.#layout.height);
  }

  #zoomTo(wanted) {
    const { left, right, top, bottom } = this.#view();
    this.#zoom = Math.min(ZOOM.most, Math.max(ZOOM.least, wanted));
    this.#resize();
    this.#centreOn((left + right) / 2, (top + bottom) / 2);
    this.#bringIntoView(this.#selected);
    this.#draw();
  }

  #bringIntoView({ x, y, width }) {
    const { left, right, top, bottom } = this.#view();
    const fitsAcross = x - width / 2 >= left && x + width / 2 <= right;
    if (!fitsAcross || y < top || y + NODE_HEIGHT > bottom) this.#centreOn(x, y + NODE_HEIGHT / 2);
  }

  #centreOn(x, y) {
    const { clientWidth, clientHeight } = this.#port;
    this.#port.scrollTo(x * this.#zoom - clientWidth / 2, y * this.#zoom - clientHeight / 2);
  }

  #view(beyond = 0) {
    const { scrollLeft, scrollTop, clientWidth, clientHeight } = this.#port;
    return {
      left: scrollLeft / this.#zoom - beyond,
      right: (scrollLeft + clientWidth) / this.#zoom + beyond,
      top: scrollTop / this.#zoom - beyond,
      bottom: (scrollTop + clientHeight) / this.#zoom + beyond,
    };
  }

  #resize() {
    this.#extent.style.width = `${Math.floor(this.#layout.width * this.#zoom)}px`;
    this.#extent.style.height = `${Math.floor(this.#layout.height * this.#zoom)}px`;
    this.#canvas.style.scale = this.#zoom;
  }

  #drawSoon() {
    cancelAnimationFrame(this.#frame);
    if (this.#layout) this.#frame = requestAnimationFrame(() => this.#draw());
  }

  #draw() {
    this.#resize();
    const selected = this.#selected;
    render(this.#canvas, drawing(this.#layout, this.#nodes, selected, this.#view(DRAWN_BEYOND_VIEW)));
    if (selected) this.#port.setAttribute("aria-activedescendant", elementId(selected));
  }
}

/** All that the layout depends on. */
function shapeOf(nodes, edges) {
  return JSON.stringify([Array.from(nodes, ([id, { counts }]) => [id, Boolean(counts)]), edges]);
}
