// The fields of a decision. Each has its `element`, and gives its `value()`.

import { h } from "../lib/dom.js";
import { inline } from "../parts/exact.js";

const MAX_REASON_CHARS = 1000;

let groups = 0;

export function textField(label, { hint, lines, ...attributes } = {}) {
  const control = h(lines ? "textarea" : "input", { autocomplete: "off", rows: lines, ...attributes });
  const element = h("label", { class: "field" }, h("span", {}, label), control, hint && h("small", {}, hint));
  return { element, control, value: () => control.value };
}

export const reasonField = () => textField("Reason (optional)", { maxlength: MAX_REASON_CHARS });

/** Each option is `[value, label, what follows]`. None is chosen for the operator. */
export function oneOf(legend, options, onchange) {
  const { element, chosen } = choices(legend, options, { type: "radio", required: "", onchange });
  return { element, value: () => chosen()[0] };
}

export function anyOf(legend, options) {
  const { element, chosen } = choices(legend, options, { type: "checkbox" });
  return { element: options.length > 0 && element, value: chosen };
}

export function tick(label, hint, attributes) {
  const control = h("input", { type: "checkbox", ...attributes });
  return { element: option(control, label, hint), value: () => control.checked };
}

export const verbatim = (text) => [text, inline(text)];

function choices(legend, options, attributes) {
  const name = `group-${groups++}`;
  // Values stay out of the page, which would spell out what cannot be seen in them.
  const controls = options.map(() => h("input", { name, ...attributes }));
  const items = options.map(([, label, hint], index) => option(controls[index], label, hint));
  return {
    element: h("div", { class: "field", role: "group", "aria-label": legend }, h("span", {}, legend), items),
    chosen: () => options.filter((_, index) => controls[index].checked).map(([value]) => value),
  };
}

function option(control, label, hint) {
  return h("label", { class: "option" }, control, h("span", {}, h("b", {}, label), hint && h("small", {}, hint)));
}
