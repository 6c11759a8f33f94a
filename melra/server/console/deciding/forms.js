// Each kind of decision: what is shown, what is asked, and what is said once it is recorded.

import { h } from "../lib/dom.js";
import { count, moment, number } from "../lib/text.js";
import { callout, code, meta, quiet } from "../parts/blocks.js";
import { exact, inline } from "../parts/exact.js";
import { fact, literal } from "../parts/fields.js";
import { attemptOf, revealed } from "../parts/reveal.js";
import { badge } from "../parts/status.js";
import { anyOf, oneOf, reasonField, textField, tick, verbatim } from "./controls.js";
import { heading } from "./sheets.js";

const MAX_NAMES = 12;

export const FORMS = {
  resolve: { title: "Say what happened", form: resolve },
  judge: { title: "Judge the result", form: judge },
  answer: { title: "Answer the question", form: answer },
  send: { title: "Send a message", form: send },
  retry: { title: "Retry this run", form: retry },
  fork: { title: "Fork this run", form: fork },
  pause: { title: "Pause this run", form: pause },
  resume: { title: "Resume this run", form: resume },
  cancel: { title: "Cancel this run", form: cancel },
};

function resolve(task) {
  const hint = task.isStep ? "What the step returned, with text in double quotes. If it returns a value, its run cannot go on without that." : 'The whole result, such as {"stdout": "…"}.';
  const isNeeded = task.trouble === "result";
  const result = textField(`Result, as JSON${isNeeded ? "" : ", if it has one"}`, { lines: 2, hint, class: "mono", required: isNeeded && "" });
  const options = resolutions(task);
  const choice = oneOf("What happened?", options, () => (result.element.hidden = choice.value() !== "applied"));
  const reason = reasonField();
  result.element.hidden = !isNeeded;
  return {
    body: aboutTask(task),
    fields: [
      isNeeded ? quiet("It took effect, but a later node needs its result, which is lost.") : choice.element,
      result.element,
      reason.element,
      quiet("This is on your word, and is final. The receipt will name you."),
    ],
    buttons: [button("Resolve", () => {
      const resolution = isNeeded ? "applied" : choice.value();
      const typed = resolution === "applied" && result.value().trim();
      return { resolution, result: typed || null, reason: reason.value() };
    })],
    done: () => "Resolved",
  };
}

function resolutions({ trouble, isTriedAfresh }) {
  if (trouble === "undoing") {
    return [
      ["applied", "I have undone it myself", "The rest of the undoing goes on."],
      ["not-applied", "Try the undoing afresh", "It will run again."],
      ["failed", "Leave it not undone", "The change stands."],
    ];
  }
  const again = isTriedAfresh ? "It will run again. If you are wrong, it happens twice." : "It counts as failed.";
  return [
    ["applied", "It took effect", "It counts as done, and does not run again."],
    ["not-applied", "It did not take effect", again],
    ["failed", "Count it as failed", "It does not run again, unless the run is retried."],
  ];
}

function judge(task) {
  const [{ judgementId, question, expiresAt }, ...others] = task.judgements;
  const verdict = oneOf("Your verdict", [
    ["yes", "Yes", others.length ? "It goes on to its next question." : "The task has succeeded."],
    ["no", "No", "The task is partial, which is a failure."],
    ["cannot_tell", "I cannot tell", task.isRead ? "The task is not verified." : "The change is then in doubt."],
  ]);
  const reason = reasonField();
  const more = others.length > 0 && `${count(others.length, "more question")} after this`;
  return {
    body: [aboutTask(task), asked(question, `To be judged by ${moment(expiresAt)}`, more)],
    fields: [verdict.element, reason.element],
    buttons: [button("Record the verdict", () => ({ judgement: judgementId, verdict: verdict.value(), reason: reason.value() }))],
    done: () => "Your verdict is recorded",
  };
}

function answer(sheet) {
  const { prompt, choices, maxChars, timesOutAt, error } = sheet;
  const given = choices.length
    ? oneOf("Your answer", choices.map(verbatim))
    : textField("Your answer", { lines: 3, maxlength: maxChars, required: "" });
  return {
    body: [aboutRun(sheet, callout("bad", error)), asked(prompt, timesOutAt && `Times out ${moment(timesOutAt)}`)],
    fields: [given.element, quiet("An answer is final.")],
    buttons: [button("Answer", () => ({ answer: given.value() }))],
    done: () => "Answered",
  };
}

function send(sheet) {
  const { node, topics, unreceived } = sheet;
  const known = topics.length > 0 && ["It is known to receive: ", names({ names: topics, total: topics.length })];
  const topic = node && topics.length > 1 ? oneOf("Topic", topics.map(verbatim)) : textField("Topic", { required: "", hint: !node && known });
  if (topic.control && topics.length === 1) topic.control.value = topics[0];
  const value = textField("Value", { lines: 3, hint: "Left empty, the message holds None." });
  const isJson = tick("It is JSON", "Otherwise it is text, unless the receiver takes no text.");
  const key = textField("Key (optional)", { hint: "A message with this key is delivered only once." });
  return {
    body: aboutRun(sheet, unreceived > 0 && quiet(`Its inbox holds ${count(unreceived, "message")} already.`)),
    fields: [topic.element, value.element, isJson.element, key.element],
    buttons: [button("Send", () => ({ topic: topic.value(), value: value.value() || null, isJson: isJson.value(), key: key.value() || null }))],
    done: ({ isRepeat }) => (isRepeat ? "A message with that key came before, so this one was not delivered" : "Delivered"),
  };
}

function retry(sheet) {
  const repeat = anyOf("These changes ran, and fell short. Tick any that is to be made a second time", sheet.repeatable.names.map(verbatim));
  const kept = sheet.isProgram ? "" : " It keeps the definition as it was.";
  return {
    body: aboutRun(
      sheet,
      says(`What failed gets a new task. What is known to have taken effect is not repeated.${kept}`),
      callout("wait", sheet.unproven.total > 0 && "A change that was in doubt was counted as failed. It runs again, so if it did take effect, it happens twice."),
      listed(["Failed", sheet.failed], ["May happen twice", sheet.unproven]),
    ),
    fields: repeat.element,
    buttons: [button("Retry", () => ({ repeat: repeat.value() }))],
    done: () => "The retry is recorded",
  };
}

function fork(sheet) {
  const { inherited, runsAgain, inheritedIfSame, needsRepeat, needs } = sheet;
  const options = [
    ...inheritedIfSame.names.map((name) => [...verbatim(name), "Otherwise it is inherited, if it is asked for in the same way."]),
    ...needsRepeat.names.map((name) => [...verbatim(name), "It fell short. Otherwise the fork stops there."]),
  ];
  const repeat = anyOf("Changes to make a second time", options);
  const id = textField("The fork's id (optional)");
  const leave = needs && tick("Allow what it needs beyond the policy", needs.join("; "), { required: "" });
  return {
    body: aboutRun(
      sheet,
      says("A new run goes on from this node. This run can then no longer be retried."),
      listed(["Inherits", inherited], ["Runs again", runsAgain], ["Changes made", inheritedIfSame], ["Fell short", needsRepeat]),
    ),
    fields: [repeat.element, id.element, leave?.element, quiet("Nothing runs in the console, and no worker starts a fork. It is planned, for you to start.")],
    buttons: [button("Fork", () => ({ newId: id.value().trim() || null, repeat: repeat.value(), allowsNeeds: Boolean(leave?.value()) }))],
    done: ({ run }) => ["Forked as ", code(run)],
  };
}

function pause(sheet) {
  return {
    body: aboutRun(sheet, says("Nothing new starts until it is resumed. What is running finishes."), listed(["Running now", sheet.running])),
    buttons: [button("Pause", () => ({}))],
    done: () => "Paused",
    needsNoDriver: true,
  };
}

function resume(sheet) {
  const advice = sheet.hasBug ? "Mend its code first, or it will be suspended again." : "It may then start new work.";
  return {
    body: aboutRun(sheet, callout("wait", sheet.error), says(advice)),
    buttons: [button("Resume", () => ({}))],
    done: () => "Resumed",
  };
}

function cancel(sheet) {
  const { running, undoable, children } = sheet;
  const undoing = oneOf(`${count(undoable.total, "completed node")} can be undone, but not after the cancel`, [
    [true, "Undo its work too", "Each undo runs, the last first. That includes work which completes before the run stops."],
    [false, "Leave it as it is"],
  ]);
  const text = "It starts nothing new, and cannot be resumed or retried. What is running is stopped, which may leave a change in doubt.";
  return {
    body: aboutRun(
      sheet,
      says(text, children > 0 && " Its children are cancelled too, unless they are detached."),
      listed(["Running now", running], ["Can be undone", undoable]),
    ),
    fields: undoable.total > 0 && undoing.element,
    buttons: [button("Cancel the run", () => ({ compensate: undoing.value() ?? false }), "danger")],
    done: () => "The cancel is recorded",
    needsNoDriver: running.total + undoable.total === 0,
  };
}

const button = (label, values, look) => ({ label, values, look });
const says = (...text) => h("p", {}, text);

function aboutTask(task) {
  const { attempts, ...rest } = task;
  const story = attempts.length > 0 && h("details", {}, h("summary", {}, "Its log and traceback"), attempts.map(attemptOf));
  return [heading(task), h("section", { class: "reveal stack" }, revealed(rest), story)];
}

function aboutRun({ run, name, status, node }, ...more) {
  const title = h("div", { class: "title" }, h("h3", {}, name), badge(status));
  const subject = h("div", { class: "subject" }, title, meta(literal(run), node && literal(node)));
  return h("section", { class: "stack" }, subject, more);
}

function asked(question, ...details) {
  return h("section", { class: "subject" }, h("p", { class: "question" }, exact(question)), meta(...details));
}

function listed(...groups) {
  const rows = groups.filter(([, { total }]) => total > 0).map(([name, some]) => fact(name, h("p", {}, names(some))));
  return rows.length > 0 && h("dl", { class: "facts fields" }, rows);
}

function names({ names: some, total }) {
  const shown = some.slice(0, MAX_NAMES).map((name) => h("code", { class: "named" }, inline(name)));
  return [shown, total > shown.length && `and ${number(total - shown.length)} more`];
}
