// Buttons last only as long as what is shown above them is still so.

import { h, render } from "../lib/dom.js";
import { keepFresh } from "../lib/fresh.js";
import { callout, sentence } from "../parts/blocks.js";
import { icon } from "../parts/icons.js";

const EVERY_MS = 1000;

/**
 * Gives `show` what `load` gives, and a function through which to send a decision. Once
 * `versionOf` that differs, the buttons go. If there is nothing left to decide, `afterwards` is
 * given what was last loaded, and says where things stand.
 */
export function whileUnchanged(dialog, how) {
  const { load, versionOf, show, afterwards, isOver = () => false } = how;
  const watching = new AbortController();
  const signal = AbortSignal.any([dialog.signal, watching.signal]);
  let shown;
  let decisions = 0; // odd while one is on its way

  async function look() {
    const before = decisions;
    const loaded = await load(signal).catch((error) => {
      if (error.code === "decision_closed") return null;
      throw error;
    });
    if (before % 2 || before !== decisions) return;
    if (!loaded || isOver(loaded)) return end(shown === undefined ? "Nothing to decide" : "Settled meanwhile", loaded);
    if (shown === undefined) show(loaded, deciding);
    else if (shown !== versionOf(loaded)) return changed("Changed since it was shown");
    shown = versionOf(loaded);
  }

  async function deciding(send) {
    decisions++;
    try {
      const answer = await send();
      watching.abort();
      return answer;
    } catch (error) {
      if (error.code === "decision_outdated" || error.code === "decision_closed") changed(sentence(error));
      throw error;
    } finally {
      decisions++;
    }
  }

  function end(title, loaded) {
    watching.abort();
    if (shown === undefined) render(dialog.body);
    dialog.tell(headline("idle", "ring", title), afterwards(loaded));
  }

  function changed(title) {
    watching.abort();
    dialog.tell(headline("wait", "warning", title), againButton(dialog, how));
  }

  function refused(error) {
    if (shown !== undefined) return;
    watching.abort();
    render(dialog.body, h("section", {}, callout("bad", sentence(error))));
  }

  keepFresh({ signal, load: look, refused, everyMs: EVERY_MS });
}

export function againButton(dialog, how) {
  return h("button", { class: "button", onclick: () => whileUnchanged(dialog, how) }, "Show it again");
}

export function headline(tone, shape, ...words) {
  return h("h3", { class: `headline tone-${tone}` }, icon(shape), h("span", {}, words));
}
