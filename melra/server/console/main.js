// Shows the page that the address names.

import { h } from "./lib/dom.js";
import { enter, isOperator } from "./lib/key.js";
import { currentRoute } from "./lib/routes.js";
import { hostsPage } from "./pages/hosts.js";
import { limitsPage } from "./pages/limits.js";
import { runsPage, tasksPage } from "./pages/listing.js";
import { overviewPage } from "./pages/overview.js";
import { runPage } from "./pages/run.js";
import { schedulesPage } from "./pages/schedules.js";
import { taskPage } from "./pages/task.js";
import { failure, setTitle } from "./parts/blocks.js";
import { showConnection } from "./shell/connection.js";
import { listenForShortcuts } from "./shell/shortcuts.js";
import { offerThemes } from "./shell/theme.js";

// These are about the whole store, which only its operator sees.
const STORE_PAGES = new Map([["limits", limitsPage], ["schedules", schedulesPage], ["hosts", hostsPage]]);

const main = document.querySelector("main");
let leaving = new AbortController();

function pageFor({ section, id }) {
  if (section === "") return overviewPage;
  if (section === "runs") return id ? runPage : runsPage;
  if (section === "tasks") return id ? taskPage : tasksPage;
  if (isOperator && STORE_PAGES.has(section)) return STORE_PAGES.get(section);
  return unknownPage;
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
  }
  const root = h("div", { class: "page" });
  main.replaceChildren(root);
  pageFor(route)(root, route, leaving.signal);
}

addEventListener("hashchange", () => {
  main.focus({ preventScroll: true });
  scrollTo(0, 0);
  showPage();
});
document.querySelector("#skip").onclick = () => main.focus();
showConnection();
offerThemes();
listenForShortcuts();
await enter();
showPage();
