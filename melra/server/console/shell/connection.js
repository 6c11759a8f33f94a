// Says whether what is on the page can be trusted to be current.

import { connection } from "../lib/api.js";
import { h, render } from "../lib/dom.js";
import { icon } from "../parts/icons.js";
import { signedOut } from "./entrance.js";

const LABELS = { live: "Live", gone: "Offline", "signed-out": "Signed out" };

export function showConnection() {
  connection.addEventListener("change", ({ detail: state }) => {
    document.body.dataset.connection = state;
    if (state === "signed-out") document.querySelector("dialog")?.close();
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
