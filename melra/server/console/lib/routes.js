// Addresses. A page's lives in the fragment, since the server has only one page.

export function address(segments, query = {}) {
  const given = Object.entries(query).filter(([, value]) => value);
  const search = given.length ? `?${new URLSearchParams(given)}` : "";
  return `/${segments.map(encodeURIComponent).join("/")}${search}`;
}

export const listLink = (section, query) => `#${address([section], query)}`;
export const runLink = (id, node) => `#${address(["runs", id], { node })}`;
export const taskLink = (id) => `#${address(["tasks", id])}`;

export function currentRoute() {
  const [, path, search] = location.hash.match(/^#?\/?([^?]*)(.*)/s);
  const [section, ...rest] = path.split("/");
  return { section, id: decoded(rest.join("/")), query: new URLSearchParams(search) };
}

/** Keeps a page's state in its address, and `more` beside it, without a step in the history. */
export function remember(link, more) {
  try {
    history.replaceState({ ...history.state, ...more }, "", link);
  } catch {
    // Some browsers refuse when it is done often, as by a key that is held down.
  }
}

function decoded(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}
