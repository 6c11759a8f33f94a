// The theme is set before the first paint, or the other one would flash.
try {
  document.documentElement.dataset.theme = localStorage.getItem("theme") ?? "system";
} catch {
  // Storage is blocked, so the system's theme stands.
}
