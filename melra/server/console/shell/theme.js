// The switch between the system's theme, light and dark.

import { render } from "../lib/dom.js";
import { icon } from "../parts/icons.js";

const THEMES = ["system", "light", "dark"];

export function offerThemes() {
  const button = document.querySelector("#theme");
  const { dataset } = document.documentElement;

  function show(theme) {
    dataset.theme = theme;
    button.title = button.ariaLabel = `Theme: ${theme}`;
    render(button, icon(theme));
  }

  button.onclick = () => {
    show(THEMES[(THEMES.indexOf(dataset.theme) + 1) % THEMES.length]);
    try {
      localStorage.setItem("theme", dataset.theme);
    } catch {
      // Storage is blocked, so the choice lasts as long as the page.
    }
  };
  show(THEMES.includes(dataset.theme) ? dataset.theme : "system");
}
