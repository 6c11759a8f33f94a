// The runs that one run has to do with: its parent and children, its source and its forks.

import { h } from "../lib/dom.js";
import { runLink } from "../lib/routes.js";
import { number, shortId } from "../lib/text.js";
import { code, meta, quiet } from "./blocks.js";
import { badge, lookOf, statusOf } from "./status.js";

const SHOWN_AT_FIRST = 6;

export function familyCard({ run, kin }) {
  const { parents, sources, children, forks } = kin;
  const rank = (relative) => lookOf(statusOf(relative)).rank;
  const groups = [
    parents.length > 0 && group("Parent", parents),
    sources.length > 0 && group(`Forked at ${sources[0].at} from`, sources),
    children.length > 0 &&
      group(
        "Children",
        children.toSorted((a, b) => rank(a) - rank(b)),
        run.childCount,
      ),
    forks.length > 0 && group("Forks", forks.toReversed()),
  ].filter(Boolean);
  const attributes = { class: "card family", "data-key": "family", "aria-label": "Related runs" };
  return groups.length > 0 && h("section", attributes, h("h2", {}, "Related runs"), groups);
}

function group(title, relatives, total = relatives.length) {
  const list = (some) => h("ul", {}, some.map(row));
  const rest = relatives.slice(SHOWN_AT_FIRST);
  return h(
    "div",
    { "data-key": title },
    h("h3", {}, title, total > 1 && ` (${number(total)})`),
    list(relatives.slice(0, SHOWN_AT_FIRST)),
    rest.length > 0 && h("details", {}, h("summary", {}, `${number(rest.length)} more`), list(rest)),
    total > relatives.length &&
      quiet(`Only ${number(relatives.length)} are listed. The graph leads to the others.`),
  );
}

function row(relative) {
  const { id, name, status, detached, inherited } = relative;
  const about = meta(code(shortId(id)), detached && "detached", inherited && "inherited");
  return h(
    "li",
    { "data-key": id },
    status
      ? h("a", { href: runLink(id) }, h("strong", {}, name), about, badge(statusOf(relative)))
      : h("div", {}, h("strong", {}, "Pruned, or not in sight"), about),
  );
}
