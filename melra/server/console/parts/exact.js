// Other people's text, shown so that nothing in it is hidden and none of it can pass for ours.

import { h } from "../lib/dom.js";

// All that draws nothing or passes for a space, and a space or a line break at either end.
const UNSEEN = /(?![ \n])[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800]|^[ \n]|[ \n]$/gu;
const UNSEEN_OR_BREAK = new RegExp(`${UNSEEN.source}|\n`, "gu");
const NAMES = { " ": "space", "\n": "newline", "\r": "return", "\t": "tab" };
// Beyond this a browser would crawl, so the rest are named in plain text.
const MAX_MARKS = 5000;

export const exact = (text) => marked(text, UNSEEN);

/** For text that stands among our own words, where a line of its own could pass for one of ours. */
export const inline = (text) => marked(text, UNSEEN_OR_BREAK);

function marked(text, pattern) {
  const shown = h("span", { class: "exact" }, text === "" && h("mark", {}, "empty"));
  let [end, marks] = [0, 0];
  for (const { 0: unseen, index } of text.matchAll(pattern)) {
    if (marks++ === MAX_MARKS) break;
    shown.append(text.slice(end, index), h("mark", {}, nameOf(unseen)));
    end = index + unseen.length;
  }
  shown.append(text.slice(end).replace(pattern, (unseen) => `⟨${nameOf(unseen)}⟩`));
  return shown;
}

function nameOf(character) {
  const code = character.codePointAt(0).toString(16).toUpperCase();
  return NAMES[character] ?? `U+${code.padStart(4, "0")}`;
}
