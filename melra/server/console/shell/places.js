// Going back leads to where the page was left. A browser cannot do that for a page that loads late.

import { remember } from "../lib/routes.js";

const PATIENCE_MS = 5000;
const places = new Map();
let visit = null;

history.scrollRestoration = "manual";
addEventListener("scroll", () => visit && places.set(visit, scrollY), { passive: true });

/** Call it before the last page is taken away, since that scrolls. */
export function leavePlace() {
  visit = null;
}

export function returnToPlace(root, signal) {
  const id = history.state?.visit ?? `${performance.timeOrigin} ${performance.now()}`;
  const top = places.get(id) ?? 0;
  remember(location.href, { visit: id });

  const growing = new ResizeObserver(() => {
    scrollTo(0, top);
    if (Math.abs(scrollY - top) < 1) settle();
  });

  function settle() {
    growing.disconnect();
    if (!signal.aborted) visit = id;
  }

  growing.observe(root);
  setTimeout(settle, PATIENCE_MS);
  signal.addEventListener("abort", settle);
  for (const type of ["wheel", "pointerdown", "keydown"]) addEventListener(type, settle, { signal });
}
