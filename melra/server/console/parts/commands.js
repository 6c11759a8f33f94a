// The commands that settle a wait. The console only looks, so they are there to be copied.

import { announce, h } from "../lib/dom.js";
import { capitalised, pasteable } from "../lib/text.js";
import { icon } from "./icons.js";

const CONFIRMATION_MS = 1500;

export function commands(exits) {
  return exits.length > 0 && h("ul", { class: "commands" }, exits.map(row));
}

function row({ command, why }, index, exits) {
  return h(
    "li",
    { "data-key": command },
    why !== exits[index - 1]?.why && h("span", { class: "why" }, capitalised(why)),
    copyable(pasteable(command)),
  );
}

export function copyable(text) {
  // Lines break between words, and not at the hyphens of a flag or an id.
  const words = text.split(" ").map((word, index) => [index > 0 && " ", h("span", {}, word)]);
  const button = h(
    "button",
    { class: "icon-button", title: "Copy", "aria-label": `Copy ${text}`, onclick: copy },
    icon("copy"),
    icon("tick"),
  );
  return h("div", { class: "command" }, h("code", {}, words), button);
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
