// The key that reads the API. It comes in the link, and is kept where no other port can see it.

const fromLink = new URLSearchParams(location.search).get("token");

if (fromLink) {
  history.replaceState(null, "", `/${location.hash}`);
  try {
    localStorage.setItem("key", fromLink);
  } catch {
    // Storage is blocked, so the key lasts as long as the page.
  }
}

export function key() {
  try {
    return localStorage.getItem("key") ?? fromLink;
  } catch {
    return fromLink;
  }
}
