// Which node a key leads to.

import { lookOf } from "../parts/status.js";

export function destination(key, from, { rows, inOrder }, nodes) {
  const row = rows[from.row];
  const isOpen = ({ id }) => lookOf(nodes.get(id).status).tone !== "good";
  switch (key) {
    case "ArrowLeft":
      return row[row.indexOf(from) - 1];
    case "ArrowRight":
      return row[row.indexOf(from) + 1];
    case "ArrowUp":
      return nearest(from, from.from.length ? from.from : rows[from.row - 1]);
    case "ArrowDown":
      return nearest(from, from.to.length ? from.to : rows[from.row + 1]);
    case "Home":
      return rows[0][0];
    case "End":
      return rows.at(-1).at(-1);
    case "n":
      return next(inOrder, from, isOpen);
    case "p":
      return next(inOrder.toReversed(), from, isOpen);
  }
}

/** The first after `from` that fits, going round at the end. */
export function next(places, from, fits) {
  const start = places.indexOf(from);
  return places.find((place, index) => index > start && fits(place)) ?? places.find(fits);
}

function nearest(from, places = []) {
  const distance = ({ x, y }) => Math.hypot(x - from.x, y - from.y);
  return places.toSorted((a, b) => distance(a) - distance(b))[0];
}
