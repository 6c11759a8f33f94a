// Shows the page that the address names.

import { h } from "./lib/dom.js";
import { isOperator } from "./lib/key.js";
import { currentRoute } from "./lib/routes.js";
import { loadSetting } from "./lib/setting.js";
import { runsPage, tasksPage } from "./pages/listing.js";
import { overviewPage } from "./pages/overview.js";
import { runPage } from "./pages/run.js";
import { taskPage } from "./pages/task.js";
import { callout, failure, sentence, setTitle } from "./parts/blocks.js";
import { showConnection } from "./shell/connection.js";
import { enter, hasLink } from "./shell/entrance.js";
import { leavePlace, returnToPlace } from "./shell/places.js";
import { listenForShortcuts } from "./shell/shortcuts.js";
import { offerThemes } from "./shell/theme.js";

const { PAGES } = isOperator ? await import("./pages/operators.js") : {};
const main = document.querySelector("main");
let leaving = new AbortController();

function pageFor({ section, id }) {
  if (section === "") return overviewPage;
  if (section === "runs") return id ? runPage : runsPage;
  if (section === "tasks") return id ? taskPage : tasksPage;
  return PAGES?.get(section) ?? unknownPage;
}

function unknownPage(root) {
  setTitle("Not found");
  root.append(failure({ status: 404, message: "The console has no such page." }));
}

function showPage() {
  leaving.abort();
  leaving = new AbortController();
  const route = currentRoute();
  for (const link of document.querySelectorAll("[data-section]")) {
    link.ariaCurrent = link.dataset.section === route.section ? "page" : null;
    if (link.ariaCurrent) link.parentElement.scrollLeft = link.offsetLeft - innerWidth / 3;
  }
  const root = h("div", { class: "page" });
  leavePlace();
  main.replaceChildren(root);
  returnToPlace(root, leaving.signal);
  pageFor(route)(root, route, leaving.signal);
}

addEventListener("hashchange", () => {
  // A new link differs only in its fragment, for which a browser loads nothing.
  if (hasLink()) return location.reload();
  main.focus({ preventScroll: true });
  showPage();
});
document.querySelector("#skip").onclick = () => main.focus();
showConnection();
offerThemes();
listenForShortcuts();
const refusal = await enter();
// If that fails, the page's own requests do too, and it says why.
await loadSetting().catch(() => {});
showPage();
if (refusal) main.prepend(h("div", { class: "refusal", role: "alert" }, callout("bad", sentence(refusal))));
