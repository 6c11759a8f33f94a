// What can be done about a run, a node or a task: buttons for the operator, commands for anybody.

import { get } from "../lib/api.js";
import { h, render } from "../lib/dom.js";
import { keepFresh } from "../lib/fresh.js";
import { island } from "../lib/island.js";
import { isOperator } from "../lib/key.js";
import { prose } from "./blocks.js";
import { commands } from "./commands.js";
import { whyStalled } from "./drivers.js";
import { icon } from "./icons.js";
import { runRevealPanel } from "./reveal.js";

const { decide } = isOperator ? await import("../deciding/deciding.js") : {};

// The label and icon of each kind, and whether it is what something waits for.
const BUTTONS = {
  approve: ["Review", "shield", true],
  resolve: ["Resolve", "doubt", true],
  judge: ["Judge", "scales", true],
  answer: ["Answer", "speech", true],
  resume: ["Resume", "play", true],
  retry: ["Retry", "loop", true],
  send: ["Send a message", "speech"],
  fork: ["Fork from here", "branch"],
  pause: ["Pause", "pause"],
  cancel: ["Cancel", "stop"],
};

export function runActions({ id, stateVersion }) {
  return isOperator && offers({ run: id }, stateVersion);
}

export function runNotice({ driver }) {
  return (
    driver?.isStalled &&
    h(
      "section",
      { class: "card situation tone-wait", "aria-label": "Nobody is driving it", "data-key": "stall" },
      h("span", { class: "emblem" }, icon("idle")),
      h("div", { class: "about" }, h("h2", {}, "Nobody is driving it"), h("p", {}, prose(whyStalled(driver)))),
      commands(driver.next),
    )
  );
}

/** The commands that its notice does not give already. */
export function apartFromNotice({ next, driver }) {
  const given = driver?.isStalled ? driver.next.map(({ command }) => command) : [];
  return next.filter(({ command }) => !given.includes(command));
}

export function runCommands(run) {
  const exits = apartFromNotice(run).filter(({ nodeId }) => !nodeId);
  const parts = [commands(exits), runRevealPanel(run)];
  return parts.some(Boolean) && h("div", { class: "stack" }, parts);
}

/** `task` is for one item of many, and is null for all of them together. */
export function nodeActions({ id, stateVersion }, node, next, task) {
  const keeps = (offer) => task !== null || !offer.task;
  return waysOn(isOperator && offers({ run: id, node, task }, stateVersion, keeps), next);
}

export function taskActions({ id, updatedAt, next }) {
  return waysOn(isOperator && offers({ task: id }, updatedAt), next);
}

/** Where there are buttons, the commands that do the same are folded. */
export function waysOn(buttons, exits) {
  const inATerminal = exits.length > 0 && h("details", {}, h("summary", {}, "In a terminal"), commands(exits));
  return buttons ? h("div", { class: "ways" }, buttons, inATerminal) : commands(exits);
}

export function offerButton(offer, about) {
  const [label, shape, isAwaited] = BUTTONS[offer.kind];
  const attributes = {
    class: isAwaited ? "button primary" : "button",
    "data-key": JSON.stringify(offer),
    onclick: () => decide(offer),
  };
  return h("button", attributes, icon(shape), about ? `${label} ${about}…` : `${label}…`);
}

function offers(subject, version, keeps = () => true) {
  return island(["offers", subject], version, (element, signal) => {
    async function load() {
      const open = (await get(signal, ["offers"], subject)).offers.filter(keeps);
      const areSeveral = open.filter(({ task }) => task).length > 1;
      const buttons = open.map((offer) => offerButton(offer, areSeveral && offer.place));
      render(element, buttons.length > 0 && h("div", { class: "buttons" }, buttons));
    }

    return keepFresh({ signal, load, refused: () => render(element), everyMs: Infinity });
  });
}
