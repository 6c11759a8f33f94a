// Where nodes and edges go: in rows, with each node below all that it follows.
// Every pass takes near-linear time, since a run of 10,000 nodes is laid out again as it grows.

import { elided, visible } from "../lib/text.js";

export const NODE_HEIGHT = 52;
const LABEL = { leastChars: 11, leastCharsOfMap: 25, mostChars: 32, charWidth: 8.6, surroundings: 86 };
const GAP = { x: 20, y: 40 };
const MARGIN = 28;
const SWEEPS = 4;
// Nobody sees the whole of a larger graph, so it gets one sweep.
const MAX_SPOTS_SWEPT_WELL = 2000;
// An edge keeps a gap in each row that it crosses. Past this many gaps, the longest go straight.
const MAX_GAPS = 20_000;

/** Gives `places` by id, in `rows` and `inOrder`, and `routes`. An `x` is a centre, a `y` a top. */
export function layOut(nodes, edges) {
  const places = new Map();
  for (const [id, node] of nodes) places.set(id, placeFor(id, node));
  const routes = edges.map(([source, target, kind]) => ({
    kind,
    source: places.get(source),
    target: places.get(target),
    gaps: [],
  }));
  for (const { source, target } of routes) {
    source.to.push(target);
    target.from.push(source);
  }
  assignRows([...places.values()]);
  keepGaps(routes);
  const spots = [...places.values(), ...routes.flatMap((route) => route.gaps)];
  const rows = [];
  for (const each of spots) (rows[each.row] ??= []).push(each);
  untangle(rows, spots.length > MAX_SPOTS_SWEPT_WELL ? 1 : SWEEPS);

  const left = spots.reduce((least, { x, width }) => Math.min(least, x - width / 2), Infinity);
  for (const each of spots) {
    each.x += MARGIN - left;
    each.y = MARGIN + each.row * (NODE_HEIGHT + GAP.y);
  }
  const rowsOfPlaces = rows.map((row) => row.filter((each) => "id" in each));
  return {
    places,
    routes,
    rows: rowsOfPlaces,
    inOrder: rowsOfPlaces.flat(),
    width: spots.reduce((most, { x, width }) => Math.max(most, x + width / 2), 0) + MARGIN,
    height: rows.length * (NODE_HEIGHT + GAP.y) - GAP.y + 2 * MARGIN,
  };
}

function placeFor(id, { counts }) {
  const shown = visible(id);
  const label = shown.length > LABEL.mostChars ? elided(shown, LABEL.mostChars) : shown;
  const chars = Math.max(counts ? LABEL.leastCharsOfMap : LABEL.leastChars, label.length);
  const width = LABEL.surroundings + LABEL.charWidth * chars;
  return Object.assign(spot(0, width), { id, label, from: [], to: [] });
}

function spot(row, width) {
  return { row, width, x: 0, y: 0, above: [], below: [] };
}

function assignRows(places) {
  const unplacedSources = new Map(places.map((place) => [place, place.from.length]));
  const placed = places.filter((place) => place.from.length === 0);
  for (const source of placed) {
    for (const target of source.to) {
      target.row = Math.max(target.row, source.row + 1);
      unplacedSources.set(target, unplacedSources.get(target) - 1);
      if (unplacedSources.get(target) === 0) placed.push(target);
    }
  }
}

function keepGaps(routes) {
  const crossed = ({ source, target }) => target.row - source.row - 1;
  let spare = MAX_GAPS;
  for (const route of routes.sort((a, b) => crossed(a) - crossed(b))) {
    spare -= crossed(route);
    if (spare < 0) return;
    route.gaps = Array.from({ length: crossed(route) }, (_, n) => spot(route.source.row + n + 1, 0));
    [...route.gaps, route.target].reduce((upper, lower) => {
      upper.below.push(lower);
      lower.above.push(upper);
      return lower;
    }, route.source);
  }
}

/** Pulls each row towards the one above, then towards the one below, and so on. */
function untangle(rows, sweeps) {
  const upwards = rows.toReversed();
  for (let sweep = 0; sweep < sweeps; sweep += 1) {
    for (const row of rows) pull(row, "above");
    for (const row of upwards) pull(row, "below");
  }
}

function pull(row, side) {
  for (const each of row) {
    if (each[side].length) each.x = each[side].reduce((sum, { x }) => sum + x, 0) / each[side].length;
  }
  if (row.length > 1) spread(row.sort((a, b) => a.x - b.x));
}

/** Moves spots as little as it takes to part them. Those that would overlap move as one block. */
function spread(row) {
  const blocks = [];
  let packed = 0;
  const packedXs = row.map(({ x, width }) => {
    const packedX = packed + width / 2;
    packed += width + GAP.x;
    const block = { size: 1, shift: x - packedX };
    while (blocks.at(-1)?.shift > block.shift) {
      const { size, shift } = blocks.pop();
      block.shift = (shift * size + block.shift * block.size) / (size + block.size);
      block.size += size;
    }
    blocks.push(block);
    return packedX;
  });
  let index = 0;
  for (const { size, shift } of blocks) {
    for (const end = index + size; index < end; index += 1) row[index].x = packedXs[index] + shift;
  }
}
