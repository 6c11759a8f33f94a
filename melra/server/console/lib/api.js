// Reading the server's JSON API.

import { key } from "./key.js";
import { address } from "./routes.js";

/** Tells of each change between "live", "gone" and "signed-out". */
export const connection = new EventTarget();
let state;

export class ApiError extends Error {
  /** `status` is 0 if there was no answer. */
  constructor(status, message) {
    super(message);
    this.status = status;
  }

  get isAboutConnection() {
    return this.status === 0 || this.status === 401;
  }
}

export function request(signal, segments, query) {
  const headers = { Authorization: `Bearer ${key()}` };
  return fetch(`/api${address(segments, query)}`, { signal, headers });
}

export async function get(signal, segments, query) {
  let response, body;
  try {
    response = await request(signal, segments, query);
    body = await response.text();
  } catch {
    signal.throwIfAborted();
    report("gone");
    throw new ApiError(0, "The server is not answering.");
  }
  signal.throwIfAborted();
  report(response.status === 401 ? "signed-out" : "live");
  if (response.ok) return JSON.parse(body);
  throw new ApiError(response.status, complaint(body) ?? response.statusText);
}

function complaint(body) {
  try {
    return JSON.parse(body).error.message;
  } catch {
    return undefined;
  }
}

function report(now) {
  if (now !== state) connection.dispatchEvent(new CustomEvent("change", { detail: now }));
  state = now;
}
