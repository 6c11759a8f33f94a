// Calls to the console. The key is in session storage, which no other port or tab can read.

const NO_ANSWER = "the console does not answer. If it has stopped, run `melra console` again";

let key = null;

/** Trades the token in the address for the key, or else finds the key from before a reload. */
export async function enter() {
  const token = location.hash.slice(1);
  history.replaceState(null, "", "/");
  if (token) ({ key } = await call("enter", { token }));
  try {
    if (key) sessionStorage.setItem("key", key);
    else key = sessionStorage.getItem("key");
  } catch {
    // Storage is blocked, so the key lasts as long as the page.
  }
}

export const waiting = () => call("tasks");
export const task = (id) => call(`tasks/${id}`);
export const decide = ({ id, version }, verdict, reason) =>
  call(`tasks/${id}/decision`, { verdict, version, reason });

/** What it throws has the console's `code` and `status`, if there was an answer. */
async function call(path, body) {
  const response = await fetch(`/api/${path}`, {
    method: body ? "POST" : "GET",
    headers: { Authorization: `Bearer ${key}`, "Content-Type": "application/json" },
    body: JSON.stringify(body),
    credentials: "omit",
  }).catch(() => null);
  const answer = await response?.json().catch(() => null);
  if (answer && response.ok) return answer;
  throw Object.assign(new Error(NO_ANSWER), answer?.error, { status: response?.status });
}
