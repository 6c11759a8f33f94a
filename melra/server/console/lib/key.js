// Who is looking, and the key that shows it. The key is kept where no other port can see it.

export const isOperator = document.documentElement.dataset.role === "operator";

let inMemory = null; // for when storage is blocked

// The operator's key decides, so it is for one tab, and goes with it.
const storage = () => (isOperator ? sessionStorage : localStorage);

export function key() {
  try {
    return storage().getItem("key") ?? inMemory;
  } catch {
    return inMemory;
  }
}

function keep(given) {
  inMemory = given;
  try {
    storage().setItem("key", given);
  } catch {
    // It lasts as long as the page.
  }
}

/** Takes the token out of the address, if there is one. */
export async function enter() {
  if (isOperator) {
    const token = /^#([\w-]+)$/.exec(location.hash)?.[1];
    if (!token) return;
    history.replaceState(null, "", "/");
    const response = await fetch("/api/enter", { method: "POST", body: JSON.stringify({ token }) });
    if (response.ok) keep((await response.json()).key);
  } else {
    const token = new URLSearchParams(location.search).get("token");
    if (!token) return;
    history.replaceState(null, "", `/${location.hash}`);
    keep(token);
  }
}
