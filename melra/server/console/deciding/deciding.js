// A decision from start to end: what it covers, the buttons, and what came of it.

import { post } from "../lib/api.js";
import { h, render } from "../lib/dom.js";
import { loading } from "../parts/blocks.js";
import { Dialog } from "../parts/dialog.js";
import { forecast } from "../parts/drivers.js";
import { review } from "./approving.js";
import { FORMS } from "./forms.js";
import { outcome, recorded } from "./outcome.js";
import { whileUnchanged } from "./watching.js";

export function decide({ kind, run, node, task }) {
  if (kind === "approve") return review([task]);
  const subject = { kind, run, node, task };
  const { title, form } = FORMS[kind];
  const dialog = new Dialog(title);
  render(dialog.body, loading());

  whileUnchanged(dialog, {
    load: (signal) => post(["decisions", "sheet"], subject, signal),
    versionOf: ({ version }) => version,
    afterwards: () => outcome(subject),
    show(sheet, deciding) {
      const { body, fields, buttons, done, needsNoDriver } = form(sheet);
      dialog.body.replaceChildren(h("div", {}, body));

      async function record(values) {
        const given = { ...subject, version: sheet.version, ...values };
        const followed = await deciding(() => post(["decisions", "decide"], given));
        dialog.tell(recorded(done(followed)), outcome(followed));
      }

      const performing = buttons.map((each) => ({ ...each, perform: () => record(each.values()) }));
      dialog.ask([fields, !needsNoDriver && forecast(sheet.driver)], performing);
    },
  });
}
