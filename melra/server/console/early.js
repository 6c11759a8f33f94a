// What cannot wait for the modules to load.

// The cookie has taken over from the token, which should not stay in the history.
if (location.search) history.replaceState(null, "", `/${location.hash}`);

// Before the first paint, or the other theme would flash.
try {
  document.documentElement.dataset.theme = localStorage.getItem("theme") ?? "system";
} catch {
  // Storage is blocked, so the system's theme stands.
}
