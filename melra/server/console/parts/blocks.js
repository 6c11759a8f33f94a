// The small pieces that pages are made of.

import { h } from "../lib/dom.js";
import { capitalised, fromNow, moment, visible } from "../lib/text.js";
import { icon } from "./icons.js";

export function setTitle(text) {
  document.title = `${visible(text)} · MELRA`;
}

export function card(title, ...body) {
  const attributes = { class: "card", "data-key": title, "aria-label": title };
  return h("section", attributes, h("h2", {}, title), body);
}

/** Pairs of a name and a value. One with no value is left out. */
export function facts(...pairs) {
  const rows = pairs
    .filter(([, value]) => value || value === 0)
    .map(([name, value]) => h("div", { "data-key": name }, h("dt", {}, name), h("dd", {}, value)));
  return h("dl", { class: "facts" }, rows);
}

/** Short facts in a line, with dots between them. */
export function meta(...items) {
  return h("p", { class: "meta" }, items.filter(Boolean).map((item) => h("span", {}, item)));
}

export const code = (text) => text && h("code", {}, text);
export const link = (href, ...text) => h("a", { href }, text);
export const quiet = (...text) => h("p", { class: "quiet" }, text);
export const when = (time) => time && h("time", { title: moment(time) }, fromNow(time));
export const loading = () => h("p", { class: "loading", "data-key": "loading" }, "Loading…");

/** A message, with what it has between backticks set as code. */
export function prose(text) {
  return text.split(/`([^`\n]+)`/).map((part, index) => (index % 2 ? code(part) : part));
}

export const sentence = ({ message }) => `${capitalised(message).replace(/\.$/, "")}.`;

export function callout(tone, text) {
  return text && h("p", { class: `callout tone-${tone}`, "data-key": "callout" }, prose(text));
}

export function json(label, value) {
  return h(
    "details",
    { "data-key": label },
    h("summary", {}, label),
    h("pre", { tabindex: 0 }, JSON.stringify(value, null, 2)),
  );
}

/** In place of content that there is none of. */
export function notice(shape, title, text, ...actions) {
  return h(
    "div",
    { class: "notice", "data-key": title },
    h("span", { class: "emblem" }, icon(shape)),
    h("h2", {}, title),
    h("p", {}, text),
    actions,
  );
}

export function failure({ status, message }) {
  const [shape, title] = status === 404 ? ["search", "Not found"] : ["warning", "Cannot be shown"];
  const back = h("a", { class: "button", href: "#/" }, "Go to the overview");
  return notice(shape, title, prose(capitalised(message)), back);
}

/** A button that keeps the focus when it has nothing left to do, as a disabled one would not. */
export function step(label, action, look = "") {
  const attributes = { class: `button ${look}`, "aria-disabled": String(!action), onclick: action || null };
  return h("button", attributes, label);
}

export function searchField(label, attributes) {
  const input = h("input", {
    type: "search",
    "aria-label": label,
    placeholder: label,
    autocomplete: "off",
    spellcheck: "false",
    maxlength: 200,
    ...attributes,
  });
  return h("label", { class: "search" }, icon("search"), input, h("kbd", {}, "/"));
}
