// Values as words.

// Controls, direction overrides and their like. Emoji and some scripts need the two joiners.
const UNSEEN_IN_PROSE = /(?![\n\t\u200c\u200d])[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu;
const UNSEEN_IN_COMMAND = /[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]+/gu;
const UNITS = [["d", 86_400_000], ["h", 3_600_000], ["min", 60_000]];

const numbers = new Intl.NumberFormat("en");
const moments = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });
const clock = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });

/** Spells out what cannot be seen, so that no text can pass for another. */
export function visible(text) {
  return text.replace(UNSEEN_IN_PROSE, (each) => {
    const code = hex(each.codePointAt(0), 4);
    return code.length > 4 ? `\\u{${code}}` : `\\u${code}`;
  });
}

/**
 * The same command with nothing in it that a terminal would act on when it is pasted. The server
 * puts such characters in single quotes, so those are closed around the shell's own escapes.
 */
export function pasteable(command) {
  return command.replace(UNSEEN_IN_COMMAND, (found) => {
    const bytes = [...new TextEncoder().encode(found)];
    return `'$'${bytes.map((byte) => `\\x${hex(byte, 2)}`).join("")}''`;
  });
}

export const number = (value) => numbers.format(value);
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
export const sum = (counts) => Object.values(counts).reduce((total, each) => total + each, 0);
export const capitalised = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const inWords = (name) => capitalised(name.replaceAll("_", " "));
export const moment = (time) => moments.format(new Date(time));
export const timeOfDay = (time) => clock.format(new Date(time));

/** A generated id, cut as the command line cuts it. A name that somebody chose stays whole. */
export function shortId(id) {
  return /^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/.test(id) ? id.slice(0, 8) : id;
}

/** A step's goal is its name, which its node has too, along with what tells it from its like. */
export const titleOf = (goal, place) => (place?.includes(`${goal}#`) ? place : goal);

/** Cut in the middle, since ids often differ only in how they end. */
export function elided(text, most) {
  const chars = [...text];
  if (chars.length <= most) return text;
  return `${chars.slice(0, most / 2 - 1).join("")}…${chars.slice(-most / 2).join("")}`;
}

export function duration(ms) {
  const [unit, size] = UNITS.find(([, each]) => ms >= each) ?? [];
  if (unit) return `${Math.floor(ms / size)} ${unit}`;
  return ms < 1000 ? `${ms} ms` : `${(ms / 1000).toFixed(1)} s`;
}

export function fromNow(time) {
  const ms = Date.now() - new Date(time);
  if (Math.abs(ms) < 60_000) return ms < -2000 ? "in under a minute" : "just now";
  return ms < 0 ? `in ${duration(-ms)}` : `${duration(ms)} ago`;
}

function hex(value, digits) {
  return value.toString(16).padStart(digits, "0");
}
