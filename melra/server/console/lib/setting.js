// What stays the same for as long as the server runs: whose console it is, and where its store is.

import { get } from "./api.js";

export const setting = {};

export async function loadSetting() {
  Object.assign(setting, await get(undefined, ["console"]));
}
