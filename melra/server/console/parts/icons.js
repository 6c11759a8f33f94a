// Line drawings on a grid of 16.

import { h } from "../lib/dom.js";

const RING = "M8 1.5a6.5 6.5 0 1 0 0 13a6.5 6.5 0 1 0 0-13";
const PATHS = {
  check: `${RING}M5.2 8.2l2 2 3.6-4.2`,
  cross: `${RING}M5.8 5.8l4.4 4.4M10.2 5.8l-4.4 4.4`,
  ring: RING,
  half: `${RING}M8 1.5v13M8 5l4.5-1.5M8 8.5l6-2M8 12l6.2-2.2`,
  spin: "M8 1.5a6.5 6.5 0 1 1-6.5 6.5",
  play: `${RING}M6.7 5.6v4.8l3.8-2.4z`,
  pause: `${RING}M6.4 5.8v4.4M9.6 5.8v4.4`,
  ban: `${RING}M3.5 3.5l9 9`,
  stop: `${RING}M6 6h4v4h-4z`,
  clock: `${RING}M8 4.5v3.7l2.3 1.4`,
  doubt: "M8 .9l7.1 7.1-7.1 7.1-7.1-7.1zM6.5 6.6a1.5 1.5 0 1 1 2.3 1.2c-.5.3-.8.5-.8 1M8 10.9v.1",
  lock: "M3.5 7h9v7h-9zM5.3 7v-2.2a2.7 2.7 0 0 1 5.4 0v2.2M8 9.8v1.4",
  speech: "M2 2.8h12v8.4h-6l-3.4 2.8v-2.8h-2.6zM5 5.8h6M5 8.2h3.5",
  scales: "M8 2v12M5 14h6M3 4h10M3.5 4l-2 5a2.3 2.3 0 0 0 4 0zM12.5 4l-2 5a2.3 2.3 0 0 0 4 0z",
  skip: "M3 4l4 4-4 4M8.5 4l4 4-4 4",
  undo: "M5.5 2.5l-3 3 3 3M2.5 5.5h7a4 4 0 0 1 0 8h-3",
  warning: "M8 2l6.5 11.5h-13zM8 6.5v3M8 11.5v.1",
  shield: "M8 1.5l5.5 2v4c0 3.5-2.3 5.8-5.5 7-3.2-1.2-5.5-3.5-5.5-7v-4zM5.6 7.8l1.8 1.8 3-3.4",
  branch: "M8 14v-5.5l-4.5-5M8 8.5l4.5-5M3 6.5v-3.5h3.5M13 6.5v-3.5h-3.5",
  lanes: "M3.5 2.5v11M8 2.5v11M12.5 2.5v11",
  loop: "M13.5 8a5.5 5.5 0 1 1-2-4.2M12 1.2v3h-3",
  stack: "M8 2l6 3-6 3-6-3zM2 8l6 3 6-3M2 11l6 3 6-3",
  flag: "M3.5 14.5v-12.5h9l-2 3.2 2 3.3h-9",
  person: "M8 2a2.7 2.7 0 1 0 0 5.4a2.7 2.7 0 1 0 0-5.4M2.8 14a5.2 4.4 0 0 1 10.4 0",
  copy: "M5.5 5.5h8v8h-8zM10.5 3v-.5h-8v8h.5",
  tick: "M3 8.5l3.3 3.3 6.7-7.6",
  search: "M7 2a5 5 0 1 0 0 10a5 5 0 1 0 0-10M10.7 10.7l3.3 3.3",
  close: "M3.5 3.5l9 9M12.5 3.5l-9 9",
  eye: "M1.3 8c1.5-3 3.8-4.5 6.7-4.5s5.2 1.5 6.7 4.5c-1.5 3-3.8 4.5-6.7 4.5s-5.2-1.5-6.7-4.5M8 6a2 2 0 1 0 0 4a2 2 0 1 0 0-4",
  idle: `${RING}M5.2 8h5.6`,
  plus: "M8 3v10M3 8h10",
  minus: "M3 8h10",
  fit: "M2.5 6v-3.5h3.5M10 2.5h3.5v3.5M13.5 10v3.5h-3.5M6 13.5h-3.5v-3.5",
  inbox: "M2 9l2-6h8l2 6v4h-12zM2 9h3.5l1 1.5h3l1-1.5h3.5",
  keyboard: "M1.5 3.5h13v9h-13zM4.3 6.5h.1M6.7 6.5h.1M9.2 6.5h.1M11.6 6.5h.1M5 9.8h6",
  system: "M2 2.8h12v8.2h-12zM5.5 13.8h5M8 11v2.8",
  light:
    "M8 5a3 3 0 1 0 0 6a3 3 0 1 0 0-6M8 1v1.3M8 13.7v1.3M1 8h1.3M13.7 8h1.3" +
    "M3 3l1 1M12 12l1 1M3 13l1-1M12 4l1-1",
  dark: "M13.8 9.6a6.1 6.1 0 1 1-7.4-7.4a5.3 5.3 0 0 0 7.4 7.4",
};

export function icon(name) {
  const attributes = { class: `icon icon-${name}`, viewBox: "0 0 16 16", "aria-hidden": "true" };
  return h("svg", attributes, h("path", { d: PATHS[name] }));
}
