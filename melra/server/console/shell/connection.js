// Says whether what is on the page can be trusted to be current.

import { connection } from "../lib/api.js";
import { h, render } from "../lib/dom.js";
import { notice } from "../parts/blocks.js";
import { icon } from "../parts/icons.js";

const LABELS = { live: "Live", gone: "Offline", "signed-out": "Signed out" };

export function showConnection() {
  connection.addEventListener("change", ({ detail: state }) => {
    document.body.dataset.connection = state;
    render(document.querySelector("#connection"), LABELS[state]);
    render(
      document.querySelector("#trouble"),
      state === "gone" && serverGone(),
      state === "signed-out" && signedOut(),
    );
  });
}

function serverGone() {
  return h(
    "p",
    { class: "banner tone-wait" },
    icon("warning"),
    h(
      "span",
      {},
      h("strong", {}, "The server is not answering. "),
      "What you see may be out of date. The page will catch up when the server is back.",
    ),
  );
}

function signedOut() {
  return notice(
    "lock",
    "You are signed out",
    "The server has a new token, or this browser has forgotten its key. " +
      "Open the link that the server printed, or give its token.",
    h("button", { class: "button primary", onclick: signIn }, "Sign in"),
  );
}

/** A link with no key leads to the form, and from there back to this page. */
function signIn() {
  location.assign(`/?token=${location.hash}`);
}
