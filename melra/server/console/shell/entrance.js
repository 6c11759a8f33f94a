// Coming in with a link, and what is shown to somebody who has not.

import { post } from "../lib/api.js";
import { h, render } from "../lib/dom.js";
import { isOperator, keep, key } from "../lib/key.js";
import { callout, code, notice, sentence } from "../parts/blocks.js";

// A page's own fragment begins with a slash.
const TOKEN = /#([\w-]+)$/;

const OTHER_TABS_MS = 500;

let refusal = null;

export const hasLink = () => isOperator && TOKEN.exec(location.hash)?.index === 0;

/** Takes the token out of the address, if there is one. Gives why it was refused, if it was. */
export async function enter() {
  refusal = null;
  if (hasLink()) {
    const token = location.hash.slice(1);
    history.replaceState(null, "", "/");
    await trade(token).catch((error) => (refusal = error));
  }
  if (isOperator && (key() || !refusal)) await shareWithOtherTabs();
  const printed = !isOperator && new URLSearchParams(location.search).get("token");
  if (printed) {
    history.replaceState(null, "", `/${location.hash}`);
    keep(printed);
  }
  return refusal;
}

async function trade(token) {
  keep((await post(["enter"], { token })).key);
}

export function signedOut() {
  if (isOperator) return askForLink();
  return notice(
    "lock",
    "You are signed out",
    "The server has a new token, or this browser has forgotten its key. " +
      "Open the link that the server printed, or give its token.",
    // A link with no key leads to the form, and from there back to this page.
    h("button", { class: "button primary", onclick: () => location.assign(`/?token=${location.hash}`) }, "Sign in"),
  );
}

/** A link that is pasted leaves the address as it is, and so leads to the page that was asked for. */
function askForLink() {
  const field = h("input", { type: "password", autocomplete: "off", "aria-label": "Link", placeholder: "Or paste a link here" });
  const problem = h("div", {}, refusal && callout("bad", sentence(refusal)));

  async function onsubmit(event) {
    event.preventDefault();
    const given = field.value.trim();
    try {
      await trade(TOKEN.exec(given)?.[1] ?? given);
      location.reload();
    } catch (error) {
      render(problem, callout("bad", sentence(error)));
    }
  }

  return notice(
    "lock",
    refusal?.code === "link_used" ? "This link has been used" : "Not signed in",
    [
      "No tab of this browser is signed in. Press Enter where the console is running, or run ",
      code("melra console --open"),
      ".",
    ],
    problem,
    h("form", { class: "entrance", onsubmit }, field, h("button", { class: "button primary" }, "Sign in")),
  );
}

/** Only pages of this very origin hear the channel, so no other port does. */
function shareWithOtherTabs() {
  const tabs = new BroadcastChannel("keys");
  return new Promise((resolve) => {
    tabs.onmessage = ({ data: given }) => {
      if (given && !key()) keep(given);
      if (!given && key()) tabs.postMessage(key());
      if (given) resolve();
    };
    if (key()) return resolve();
    tabs.postMessage(null);
    setTimeout(resolve, OTHER_TABS_MS);
  });
}
