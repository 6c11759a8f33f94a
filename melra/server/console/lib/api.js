// Calls to the server's JSON API.

import { key } from "./key.js";
import { address } from "./routes.js";

/** Tells of each `change` between "live", "gone" and "signed-out", and when something is `decided`. */
export const connection = new EventTarget();
let state;

export class ApiError extends Error {
  /** `status` is 0 if there was no answer. */
  constructor(status, message, code) {
    super(message);
    Object.assign(this, { status, code });
  }

  get isAboutConnection() {
    return this.status === 0 || this.status === 401;
  }
}

export function request(signal, segments, query, body) {
  return fetch(`/api${address(segments, query)}`, {
    signal,
    method: body ? "POST" : "GET",
    headers: { Authorization: `Bearer ${key()}` },
    body: JSON.stringify(body),
    credentials: "omit",
  });
}

export const get = (signal, segments, query) => call(signal, segments, query);

/** With no `signal`, it is never given up: a decision may be recorded whatever the page does. */
export const post = (segments, body, signal) => call(signal, segments, {}, body);

async function call(signal, ...asked) {
  let response, text;
  try {
    response = await request(signal, ...asked);
    text = await response.text();
  } catch {
    signal?.throwIfAborted();
    report("gone");
    throw new ApiError(0, "The server is not answering.");
  }
  signal?.throwIfAborted();
  const { message, code } = response.ok ? {} : complaint(text);
  // A link that is refused says nothing about the key that the tab has already.
  if (!code?.startsWith("link_")) report(response.status === 401 ? "signed-out" : "live");
  if (response.ok) return JSON.parse(text);
  throw new ApiError(response.status, message ?? response.statusText, code);
}

function complaint(text) {
  try {
    return JSON.parse(text).error ?? {};
  } catch {
    return {};
  }
}

function report(now) {
  if (now !== state) connection.dispatchEvent(new CustomEvent("change", { detail: now }));
  state = now;
}
