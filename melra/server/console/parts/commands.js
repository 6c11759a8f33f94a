// Commands to copy. Each carries what it needs to find this store from any shell.

import { announce, h } from "../lib/dom.js";
import { setting } from "../lib/setting.js";
import { capitalised, pasteable } from "../lib/text.js";
import { icon } from "./icons.js";

const CONFIRMATION_MS = 1500;

export function commands(exits) {
  const wants = setting.shell?.wants ?? [];
  const note = wants.length > 0 && h("li", { class: "why" }, `The shell must have ${wants.join(" and ")} set.`);
  return exits.length > 0 && h("ul", { class: "commands" }, exits.map(row), note);
}

function row({ command, why }, index, exits) {
  return h(
    "li",
    { "data-key": command },
    why !== exits[index - 1]?.why && h("span", { class: "why" }, capitalised(why)),
    copyable(pasteable(command)),
  );
}

/** `before` goes in front of it, and takes little room. */
export function copyable(text, before = variablesFor(text)) {
  // Lines break between words, and not at the hyphens of a flag or an id.
  const words = text.split(" ").map((word, index) => [index > 0 && " ", h("span", {}, word)]);
  const button = h(
    "button",
    { class: "icon-button", title: "Copy", "aria-label": `Copy ${text}`, onclick: copy },
    icon("copy"),
    icon("tick"),
  );
  return h("div", { class: "command" }, h("code", {}, before && h("span", { class: "variables", title: before }, before), words), button);
}

function variablesFor(command) {
  const variables = /\bmelra /.test(command) && setting.shell?.variables;
  return variables ? `${pasteable(variables)} ` : "";
}

async function copy({ currentTarget: button }) {
  const source = button.previousElementSibling;
  try {
    await navigator.clipboard.writeText(source.textContent);
  } catch {
    getSelection().selectAllChildren(source);
    announce("The browser would not copy it. It is selected, for you to copy.");
    return;
  }
  announce("Copied");
  // An animation outlasts a refresh of the page, which would remove a class.
  const [sheets, tick] = button.children;
  sheets.animate({ opacity: [0, 0] }, CONFIRMATION_MS);
  tick.animate({ opacity: [1, 1] }, CONFIRMATION_MS);
}
