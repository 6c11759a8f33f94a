// Keeping a page current, at a pace that the server can bear.

import { ApiError, connection, request } from "./api.js";

const EVERY_MS = 2000;
const RETRY_MS = 1000;
const QUIET_MS = 1500;
const LEAST_REST_MS = 100;
// Resting for twice as long as a load took leaves the server two thirds of its time.
const REST_FACTOR = 2;

/**
 * Calls `load` now and at intervals, one call at a time, while the tab is in view and until
 * `signal` aborts. `refused` gets the server's objections. Gives a function that hastens the next.
 */
export function keepFresh({ signal, load, refused, everyMs = EVERY_MS, rest = REST_FACTOR }) {
  let timer;
  let isLoading = false;
  let isWanted = false;
  let restedAt = 0;

  async function refresh() {
    if (signal.aborted || (document.hidden && restedAt)) return;
    [isLoading, isWanted] = [true, false];
    const began = performance.now();
    let waitMs = everyMs;
    try {
      await load();
    } catch (error) {
      if (signal.aborted) return;
      if (!(error instanceof ApiError)) reportError(error);
      if (!error.isAboutConnection) refused(error);
      waitMs = error.isAboutConnection ? RETRY_MS : EVERY_MS;
    }
    const now = performance.now();
    restedAt = now + Math.max(LEAST_REST_MS, rest * (now - began));
    isLoading = false;
    schedule(isWanted ? 0 : waitMs);
  }

  function schedule(waitMs) {
    clearTimeout(timer);
    if (waitMs === Infinity) return;
    timer = setTimeout(refresh, Math.max(waitMs, restedAt - performance.now()));
  }

  function hasten() {
    if (!isLoading && !isWanted) schedule(0);
    isWanted = true;
  }

  function onVisibilityChange() {
    if (!document.hidden && !isLoading) schedule(0);
  }

  document.addEventListener("visibilitychange", onVisibilityChange, { signal });
  connection.addEventListener("decided", hasten, { signal });
  refresh();
  return hasten;
}

/**
 * Calls `changed` when a run has news, or its stream breaks. Gives a function to call with each
 * version of the run that has been loaded, which opens the stream from there if it is closed.
 */
export function watchRun(signal, id, changed) {
  let open = null;
  let quiet;

  // If no more follows, nobody may be driving it, and no event would tell of that.
  function onNews() {
    changed();
    clearTimeout(quiet);
    quiet = setTimeout(changed, QUIET_MS);
  }

  // An EventSource cannot send the key.
  async function listen(after) {
    const either = AbortSignal.any([signal, open.signal]);
    const { body } = await request(either, ["workflows", id, "stream"], { after });
    const reader = body.pipeThrough(new TextDecoderStream()).getReader();
    for (let read; !(read = await reader.read()).done; ) {
      // Each event ends with a brace, and nothing else in the stream has one.
      if (read.value.includes("}")) onNews();
    }
  }

  // A stream does not say why it broke. The next load will.
  function onEnd() {
    open = null;
    setTimeout(changed, RETRY_MS);
  }

  // A browser allows six connections to a server, for all of its tabs together.
  document.addEventListener("visibilitychange", () => document.hidden && open?.abort(), { signal });

  return (version) => {
    if (open || document.hidden || signal.aborted) return;
    open = new AbortController();
    listen(version).then(onEnd, onEnd);
  };
}
