// What runs inside a page. It leaves no mark there: no global, no attribute.
() => {
  const CONTROLS = `a[href], button, input:not([type=hidden]), select, textarea, summary, [onclick],
    [contenteditable]:not([contenteditable=false]), [tabindex]:not([tabindex^="-"]),
    [role=button], [role=checkbox], [role=combobox], [role=link], [role^=menuitem], [role=option],
    [role=radio], [role=searchbox], [role=slider], [role=switch], [role=tab], [role=textbox]`;
  const CAPTCHAS = `div.g-recaptcha, div.h-captcha, div.cf-turnstile, input[name*=captcha i],
    iframe[src*=captcha i]:not([src*="size=invisible"]), iframe[src*="challenges.cloudflare.com"],
    iframe[src*="arkoselabs.com"]`;
  const TAG_ROLES = { a: "link", button: "button", select: "combobox", textarea: "textbox" };
  const INPUT_ROLES = {
    button: "button", checkbox: "checkbox", file: "button", image: "button", number: "spinbutton",
    radio: "radio", range: "slider", reset: "button", search: "searchbox", submit: "button",
  };
  const PICKERS = ["color", "date", "datetime-local", "month", "range", "time", "week"];
  // More than a result keeps, so that it can say what it has cut.
  const MAX_FIELD_UNITS = 4002;
  const MAX_OPTIONS = 51;
  const MAX_CODE_BOX_CHARS = 6;
  // Playwright leaves the inside of this to the browser, whose `>` stops at a shadow root.
  const HAS_PARENT_ELEMENT = ":nth-child(n of * > *)";

  const tidy = (text) => (text ?? "").replace(/\s+/g, " ").trim();
  const bounded = (text) => text?.slice(0, MAX_FIELD_UNITS);
  const brief = (text) => bounded(tidy(text));
  // A form's fields hide its properties of the same name, such as `id` and `children`.
  const real = (node, name) => Reflect.get(Object.getPrototypeOf(node), name, node);
  const is = (node, selector) => Element.prototype.matches.call(node, selector);
  const idOf = (node) => real(node, "id");
  const parentOf = (node) => real(node, "parentElement") ?? node.getRootNode().host;
  const isInput = (node, ...types) => node.localName === "input" && types.includes(node.type);
  const isButtonInput = (node) => isInput(node, "button", "reset", "submit");
  const takesText = (node) =>
    node.localName === "textarea" ||
    (node.localName === "input" && !["button", "checkbox", "radio"].includes(roleOf(node)));
  const isShown = (node) =>
    node.checkVisibility({ visibilityProperty: true }) && node.getBoundingClientRect().width > 0;

  function* descendants(root) {
    if (root.shadowRoot) yield* descendants(root.shadowRoot);
    for (const node of root.querySelectorAll("*")) {
      yield node;
      if (node.shadowRoot) yield* descendants(node.shadowRoot);
    }
  }

  let idCounts;
  function hasUniqueId(node) {
    if (!idCounts) {
      idCounts = new Map();
      for (const each of descendants(document)) {
        idCounts.set(idOf(each), (idCounts.get(idOf(each)) ?? 0) + 1);
      }
    }
    return idOf(node) && idOf(node).length <= 100 && idCounts.get(idOf(node)) === 1;
  }

  function selectorOf(node) {
    if (hasUniqueId(node)) return `#${CSS.escape(idOf(node))}`;
    const tag = CSS.escape(node.localName);
    if (!parentOf(node) || node === document.body) return tag;
    const siblings = [...real(real(node, "parentNode"), "children")];
    const alike = siblings.filter((each) => each.localName === node.localName);
    const step = alike.length > 1 ? `${tag}:nth-of-type(${alike.indexOf(node) + 1})` : tag;
    return `${selectorOf(parentOf(node))} > ${step}${sideOf(node)}`;
  }

  // Playwright's `>` leads both to a host's own children and to those of its shadow root.
  function sideOf(node) {
    const host = parentOf(node);
    const isLight = Boolean(real(node, "parentElement"));
    const others = isLight ? real(host, "shadowRoot")?.children : real(host, "children");
    if (![...(others ?? [])].some((each) => each.localName === node.localName)) return "";
    return isLight ? HAS_PARENT_ELEMENT : `:not(${HAS_PARENT_ELEMENT})`;
  }

  function roleOf(node) {
    if (node.hasAttribute("role")) return brief(node.getAttribute("role")).split(" ")[0];
    if (node.localName === "input") return INPUT_ROLES[node.type] ?? "textbox";
    if (node.localName === "select" && (node.multiple || node.size > 1)) return "listbox";
    return TAG_ROLES[node.localName] ?? "generic";
  }

  // Never what has been typed into it, which may be a password.
  function nameOf(node) {
    const ids = tidy(node.getAttribute("aria-labelledby")).split(" ");
    const labelOf = (label) => label?.innerText?.replace(node.innerText ?? "", "") ?? "";
    const isField = is(node, "input, select, textarea") || node.isContentEditable;
    const names = [
      ids.map((id) => node.getRootNode().getElementById(id)?.textContent ?? "").join(" "),
      node.getAttribute("aria-label"),
      [...(node.labels ?? [])].map(labelOf).join(" "),
      isButtonInput(node) ? node.value : isField ? "" : node.innerText,
      ...["alt", "title", "placeholder"].map((name) => node.getAttribute(name)),
      node.querySelector("img[alt]")?.alt,
    ];
    return names.map(brief).find(Boolean) ?? "";
  }

  function describe(node) {
    const described = { selector: selectorOf(node), role: roleOf(node), name: nameOf(node) };
    if (is(node, ":disabled, [aria-disabled=true]")) described.disabled = true;
    if (node.localName === "a") described.href = bounded(node.getAttribute("href"));
    if (isInput(node, "checkbox", "radio")) described.checked = node.checked;
    if (takesText(node) && node.type !== "password") described.value = bounded(node.value);
    if (node.localName === "select") {
      described.value = bounded(node.value);
      described.options = [...node.options].slice(0, MAX_OPTIONS).map((each) => brief(each.label));
    }
    return described;
  }

  function isInCaptcha(node) {
    return Boolean(node && (is(node, CAPTCHAS) || isInCaptcha(parentOf(node))));
  }

  function read(root, { maxChars, maxElements }) {
    const all = [root, ...descendants(root)];
    // `innerText` stops at a shadow root.
    const shadowed = all.flatMap((node) => [...(node.shadowRoot?.children ?? [])]).filter(isShown);
    const texts = [root, ...shadowed].map((node) => node.innerText ?? node.textContent);
    const isUsable = (node) => isShown(node) || isInput(node, "file");
    const controls = maxElements ? all.filter((node) => is(node, CONTROLS)) : [];
    return {
      // A character may take two units, and one more than fits shows that there was more.
      text: texts.join("\n").trim().slice(0, 2 * maxChars + 2),
      elements: controls.filter(isUsable).slice(0, maxElements).map(describe),
      hasCaptcha: all.some((node) => is(node, CAPTCHAS) && isShown(node)),
    };
  }

  function readDocument(limits) {
    const root = document.body ?? document.documentElement;
    return root && innerWidth ? read(root, limits) : { text: "", elements: [], hasCaptcha: false };
  }

  // A label stands for its field.
  const controlOf = (node) => (node.localName === "label" && node.control) || node;

  function kindOf(node) {
    if (node.localName === "select") return node.multiple ? "choices" : "choice";
    if (isInput(node, "file")) return node.multiple ? "files" : "file";
    if (isInput(node, "radio") || roleOf(node) === "radio") return "radio";
    if (isInput(node, "checkbox") || ["checkbox", "switch"].includes(roleOf(node))) return "toggle";
    if (isInput(node, ...PICKERS)) return "picker";
    if (node.localName === "textarea" || node.isContentEditable) return "lines";
    return takesText(node) ? "line" : "other";
  }

  function optionIndex(select, wanted) {
    const options = [...select.options];
    const find = (fits) => options.findIndex((each) => !is(each, ":disabled") && fits(each));
    const byValue = find((each) => each.value === wanted);
    return byValue >= 0 ? byValue : find((each) => tidy(each.label) === tidy(wanted));
  }

  function suitsPicker(picker, value) {
    const copy = picker.cloneNode();
    copy.value = value;
    return copy.value === value;
  }

  function isInert(node) {
    const modals = [...descendants(document)].filter((each) => is(each, "dialog:modal"));
    const around = [];
    for (let each = node; each; each = each.assignedSlot ?? parentOf(each)) around.push(each);
    const isShutOut = modals.length > 0 && !modals.some((modal) => around.includes(modal));
    return isShutOut || around.some((each) => each.hasAttribute("inert"));
  }

  // As the "Pay" of <button><b>Pay</b> later</button> is. A line of its own is whole.
  function isPartOfLabel(node) {
    const control = node.closest("a, button, label, summary, [role=button], [role=link]");
    const words = (text) => tidy(text?.replace(/[^\p{L}\p{N}]+/gu, " "));
    if (!control || control === node || !isShown(node)) return false;
    const lines = (each) => `|${each.innerText.split("\n").map(words).filter(Boolean).join("|")}|`;
    return Boolean(words(node.innerText)) && !lines(control).includes(lines(node));
  }

  function shows(root, text) {
    const value = takesText(root) && root.type !== "password" ? root.value : "";
    const all = read(root, { maxChars: Infinity, maxElements: 0 }).text;
    return [all, value].some((each) => tidy(each).includes(tidy(text)));
  }

  const textIn = (node) =>
    node.isContentEditable ? node.innerText.replace(/\n$/, "") : node.value;

  function hasFocus(node) {
    const active = node.getRootNode().activeElement;
    return active === node || Boolean(active?.isContentEditable && active.contains(node));
  }

  // A code is split over short boxes of one kind, side by side, and each hands on once it is full.
  function isNextBox(box, next) {
    const isBox = (node) =>
      kindOf(node) === "line" && node.maxLength > 0 && node.maxLength <= MAX_CODE_BOX_CHARS;
    if (!isBox(box) || !isBox(next) || box.value.length < box.maxLength) return false;
    const group = parentOf(parentOf(box) ?? box) ?? box;
    const controls = [...descendants(group)].filter((node) => is(node, CONTROLS));
    const isBeside = controls[controls.indexOf(box) + 1] === next;
    return isBeside && box.type === next.type && box.form === next.form;
  }

  // Follows one field while it is typed into. The focus can move between a look and a key, so
  // until `end` it also swallows any key that would land elsewhere in this document.
  function follow(first) {
    const likeness = (node) => [node.localName, node.type, node.name, node.id, nameOf(node)].join();
    const [fields, firstLikeness] = [[first], likeness(first)];
    const text = () => fields.map(textIn).join("");
    let [baseline, hasChanged, hasStrayed] = [text(), false, false];

    function keepsFocus() {
      let active = document.activeElement;
      while (active?.shadowRoot?.activeElement) active = active.shadowRoot.activeElement;
      const field = fields.at(-1);
      if (!active || !document.hasFocus()) return false;
      if (hasFocus(field)) return true;
      // The page may draw the field afresh.
      if (!first.isConnected && fields.length === 1 && likeness(active) === firstLikeness) {
        fields[0] = active;
      } else if (field.isConnected && isNextBox(field, active)) {
        fields.push(active);
      }
      return fields.at(-1) === active;
    }

    function screen(event) {
      if (!event.isTrusted || keepsFocus()) return;
      hasStrayed = true;
      event.preventDefault();
      event.stopImmediatePropagation();
    }

    function look() {
      const isReady = !hasStrayed && keepsFocus();
      hasChanged ||= text() !== baseline;
      return isReady;
    }

    const events = ["keydown", "keypress", "beforeinput"];
    for (const name of events) addEventListener(name, screen, true);
    return {
      look,
      rebase: () => void ([baseline, hasChanged] = [text(), false]),
      end() {
        for (const name of events) removeEventListener(name, screen, true);
        look();
        return { text: text(), hasChanged, hasStrayed };
      },
    };
  }

  const scrollerOf = (node) =>
    node === document.documentElement ? (document.scrollingElement ?? node) : node;

  // It sets no timer, since none would fire in a document that may not run scripts.
  function watch(limitMs) {
    const began = performance.now();
    let changed = began;
    const observer = new MutationObserver(() => {
      changed = performance.now();
      if (changed - began > limitMs) observer.disconnect();
    });
    const everything = { subtree: true, childList: true, attributes: true, characterData: true };
    const shadows = [...descendants(document)].map((node) => node.shadowRoot).filter(Boolean);
    for (const root of [document, ...shadows]) observer.observe(root, everything);
    return { stillMs: () => performance.now() - changed };
  }

  return {
    controlOf, describe, follow, hasFocus, isInCaptcha, isInert, isPartOfLabel, kindOf, read,
    readDocument, selectorOf, suitsPicker, textIn, watch,
    anyShows: (nodes, text) => nodes.some((node) => shows(node, text)),
    canTakeFocus: (node) =>
      node.tabIndex >= 0 || node.hasAttribute("tabindex") || node.isContentEditable,
    focusIsInCaptcha: () => isInCaptcha(document.activeElement),
    chosenIndexes: (select) => [...select.selectedOptions].map((each) => each.index),
    documentShows: (text) => Boolean(document.body) && shows(document.body, text),
    optionIndexes: (select, wanted) => wanted.map((each) => optionIndex(select, each)),
    scrollTo: (node, top) => scrollerOf(node).scrollTo({ top, behavior: "instant" }),
    scrollExtent: (node) => {
      const { scrollTop, scrollHeight, clientHeight } = scrollerOf(node);
      return { top: Math.round(scrollTop), max: scrollHeight - clientHeight };
    },
  };
}
