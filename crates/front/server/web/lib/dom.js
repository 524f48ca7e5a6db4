// Makes elements. A string only ever becomes a text node or an attribute's value.

/** What could hide text or turn it around: controls, and the marks of direction. */
const HIDING = /[^\P{Cc}\n\t]|\p{Bidi_Control}|[\u200b\u2028\u2029\ufeff]/gu;

/** @param {string} text */
export function visible(text) {
  return text.replace(HIDING, (it) => `\\u{${it.charCodeAt(0).toString(16)}}`);
}

/** @param {Element} parent @param {Child[]} children */
export function append(parent, children) {
  for (const child of children) {
    if (Array.isArray(child)) append(parent, child);
    else if (child instanceof Node) parent.append(child);
    else if (child || child === 0) parent.append(visible(String(child)));
  }
}

/** @typedef {Record<string, string | number | boolean | null | undefined | ((event: any) => unknown)>} Attributes */

/**
 * @template {Element} E
 * @param {E} element @param {string | Attributes} attributes @param {Child[]} children
 */
function dress(element, attributes, children) {
  for (const [name, value] of Object.entries(
    typeof attributes === "string" ? { class: attributes } : attributes,
  )) {
    if (typeof value === "function") element.addEventListener(name.slice(2), value);
    else if (value === true) element.setAttribute(name, "");
    else if (value || value === 0)
      element.setAttribute(name, name === "title" ? visible(`${value}`) : `${value}`);
  }
  append(element, children);
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} T
 * @param {T} tag @param {string | Attributes} attributes a string is the class @param {Child[]} children
 */
export function h(tag, attributes = "", ...children) {
  return dress(document.createElement(tag), attributes, children);
}

/** @param {string} tag @param {Attributes} attributes @param {Child[]} children */
export function svg(tag, attributes, ...children) {
  return dress(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/**
 * Replaces what an element holds, and keeps its scrolling and the focus on a link.
 * @param {HTMLElement} element @param {Child[]} children
 */
export function fill(element, ...children) {
  const { scrollTop } = element;
  const focused = element.contains(document.activeElement) && document.activeElement?.getAttribute("href");
  element.replaceChildren();
  append(element, children);
  element.scrollTop = scrollTop;
  if (focused) [...element.querySelectorAll("a")].find((it) => it.getAttribute("href") === focused)?.focus();
}

/** @type {WeakMap<HTMLElement, string>} */
const shown = new WeakMap();

/**
 * As `fill`, but only if what it is made from has changed, so that a selection survives.
 * @param {HTMLElement} element @param {unknown} data @param {() => Child} make
 */
export function update(element, data, make) {
  const text = JSON.stringify(data);
  if (shown.get(element) !== text) fill(element, make());
  shown.set(element, text);
}

/** @param {string} key */
export function kbd(key) {
  return h("kbd", "", key);
}

/** @param {string} tone @param {Child} [text] */
export function badge(tone, text = tone.replaceAll("_", " ")) {
  return h("span", { class: "badge", "data-tone": tone }, text);
}

/** @param {Child} label @param {(event: MouseEvent) => unknown} onclick @param {string} [kind] */
export function button(label, onclick, kind = "") {
  return h("button", { type: "button", class: kind, onclick }, label);
}

/** @param {string} title @param {number | null} count @param {Child[]} children */
export function card(title, count, ...children) {
  return h(
    "section",
    "card",
    h("h2", "", title, count !== null && h("span", "count", count.toLocaleString("en"))),
    children,
  );
}

/**
 * A row of a list at the side.
 * @param {string} href @param {boolean} isCurrent @param {Child[]} children
 */
export function entry(href, isCurrent, ...children) {
  return h("a", { class: "entry", href, "aria-current": isCurrent && "true" }, children);
}

/** @param {[string, Child][]} rows those without a value are left out */
export function facts(rows) {
  return h(
    "dl",
    "facts",
    rows.map(([name, value]) => value && [h("dt", "", name), h("dd", "", value)]),
  );
}
