// The foot of a sheet: the buttons, and then what came of the task.

import { h } from "/assets/lib/dom.js";
import { capitalised } from "/assets/lib/text.js";
import { commands } from "/assets/parts/commands.js";
import { icon } from "/assets/parts/icons.js";
import * as api from "./api.js";
import { sentence, VERDICTS } from "./pieces.js";

const MAX_REASON_CHARS = 1000;
// So that the second half of a double click cannot land on a button that has only just appeared.
const ARMING_MS = 600;

export class Decision {
  element = h("footer", { tabindex: -1 });
  #task;
  #onOutcome;
  #onLookAgain;
  #controls = null; // null once there is nothing to decide

  constructor(task, { onOutcome, onLookAgain }) {
    [this.#task, this.#onOutcome, this.#onLookAgain] = [task, onOutcome, onLookAgain];
    if (task.outcome) this.#conclude(task.outcome);
    else this.#ask();
  }

  /** Withdraws the buttons if the list shows that the task has gone or changed. */
  async follow(listed) {
    const entry = listed.find(({ id }) => id === this.#task.id);
    if (this.#isOpen && entry?.version !== this.#task.version) await this.#catchUp();
  }

  get #isOpen() {
    return this.#controls !== null && !this.#controls.disabled;
  }

  #ask() {
    const reason = h("input", { maxlength: MAX_REASON_CHARS, autocomplete: "off" });
    const button = (verdict, look) => {
      const onclick = () => this.#send(verdict, reason.value);
      return h("button", { class: `button ${look}`, onclick }, capitalised(verdict));
    };
    const controls = h(
      "fieldset",
      { disabled: "" },
      h("label", {}, "Reason (optional)", reason),
      button("reject", "tone-bad"),
      button("approve", "primary"),
    );
    this.#controls = controls;
    this.element.replaceChildren(controls);
    setTimeout(() => (controls.disabled = false), ARMING_MS);
  }

  async #send(verdict, reason) {
    const controls = this.#controls;
    controls.disabled = true;
    try {
      this.#conclude(await api.decide(this.#task, verdict, reason));
    } catch (error) {
      // If the reply was lost the decision may stand, and the next look at the list will tell.
      if (error.status === 409) await this.#catchUp().catch(() => {});
      const problem = h("p", { class: "callout tone-bad", role: "alert" }, sentence(error));
      this.element.querySelector("[role=alert]")?.remove();
      this.element.append(problem);
      controls.disabled = false;
    }
    this.element.focus({ preventScroll: true });
  }

  async #catchUp() {
    const { outcome, version } = await api.task(this.#task.id);
    if (outcome) this.#conclude(outcome);
    else if (version !== this.#task.version) {
      const again = h("button", { class: "button", onclick: this.#onLookAgain }, "Show it again");
      this.#say("wait", "warning", "Changed since it was shown above", again);
    }
  }

  #conclude({ verdict, summary, isYetToRun, hasCaller, next }) {
    const [tone, shape] = VERDICTS[verdict];
    const when = hasCaller ? "when the agent that asked executes it, or " : "";
    const wait = isYetToRun && h("p", {}, `Nothing runs here. The task goes on ${when}with this:`);
    this.#say(tone, shape, capitalised(summary), wait, commands(next));
    this.#onOutcome(verdict);
  }

  #say(tone, shape, title, ...rest) {
    this.#controls = null;
    const heading = h("h3", {}, icon(shape), h("span", {}, title));
    this.element.className = `tone-${tone}`;
    this.element.replaceChildren(h("div", { class: "outcome", role: "status" }, heading, rest));
  }
}
