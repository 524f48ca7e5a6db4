// Dialogs and forms. A form that fails stays, with what was typed and the reason.

import { button, fill, h } from "./dom.js";
import { coalesced, failure, loading } from "./states.js";

/** @typedef {(values: Record<string, string>) => Promise<unknown>} Submit */

/** @param {Field} field */
function control(field) {
  const { name, placeholder, options, rows, suggest } = field;
  const common = { name, placeholder, spellcheck: "false", autocomplete: "off" };
  if (options)
    return [
      h(
        "select",
        { name },
        options.map((it) => h("option", { selected: it === field.value }, it)),
      ),
    ];
  const type = field.isNumber ? "number" : field.isSecret ? "password" : "text";
  const input = rows
    ? h("textarea", { ...common, rows, class: field.isSource && "source-text" })
    : h("input", { ...common, type, min: 0, step: "any" });
  input.defaultValue = field.value ?? "";
  if (!suggest) return [input];
  const list = h("datalist", { id: `${name}-suggestions` });
  const offer = async () =>
    fill(
      list,
      (await suggest(input.value).catch(() => [])).map((value) => h("option", { value })),
    );
  input.setAttribute("list", list.id);
  input.addEventListener("input", coalesced(offer));
  return [input, list];
}

/** @param {string} draft */
export function forgetDraft(draft) {
  sessionStorage.removeItem(`reswarm.draft.${draft}`);
}

/** @param {HTMLFormElement} element */
function valuesOf(element) {
  return Object.fromEntries([...new FormData(element)].map(([name, value]) => [name, String(value)]));
}

/**
 * Keeps what is typed for as long as the tab lives, and brings it back when the same form is shown again.
 * @param {HTMLFormElement} element @param {string} draft what the form is about
 */
function keepDraft(element, draft) {
  const key = `reswarm.draft.${draft}`;
  element.addEventListener("input", () => sessionStorage.setItem(key, JSON.stringify(valuesOf(element))));
  const [fresh, kept] = [valuesOf(element), JSON.parse(sessionStorage.getItem(key) ?? "{}")];
  const changed = Object.keys(fresh).filter((name) => name in kept && kept[name] !== fresh[name]);
  for (const name of changed) {
    const field = /** @type {HTMLInputElement} */ (element.elements.namedItem(name));
    field.value = kept[name];
    field.closest("label")?.removeAttribute("hidden");
  }
  const discard = () => {
    forgetDraft(draft);
    element.reset();
    notice.remove();
    /** @type {HTMLElement | null} */ (element.querySelector("input, textarea"))?.focus();
  };
  const notice = h("p", "note draft", "This is what you had typed.", button("Discard it", discard, "quiet"));
  if (changed.length > 0) element.prepend(notice);
}

/**
 * With `draft`, what is typed is kept under that key until it has been submitted or, with `outlives`, until `forgetDraft`.
 * @param {Field[]} fields @param {string} action @param {Submit} submit
 * @param {{more?: Child, draft?: string, outlives?: boolean}} options `more` is further buttons
 */
export function form(fields, action, submit, { more, draft, outlives } = {}) {
  const [problem, send] = [h("div", "problem"), h("button", "primary", action)];
  /** @param {SubmitEvent} event */
  const onsubmit = async (event) => {
    event.preventDefault();
    if (send.ariaBusy === "true") return;
    send.ariaBusy = "true";
    problem.replaceChildren();
    try {
      await submit(valuesOf(element));
      if (draft && !outlives) forgetDraft(draft);
    } catch (error) {
      fill(problem, failure(error));
    }
    send.ariaBusy = "false";
  };
  /** @param {KeyboardEvent} event */
  const onkeydown = (event) => {
    const { target } = event;
    if (event.key !== "Enter" || event.isComposing || !(target instanceof HTMLTextAreaElement)) return;
    if (target.matches(".source-text") ? !event.ctrlKey && !event.metaKey : event.shiftKey) return;
    event.preventDefault();
    element.requestSubmit();
  };
  const labels = fields.map((it) =>
    h("label", { class: it.isNumber && "short", hidden: it.isHidden }, h("span", "", it.label), control(it)),
  );
  const element = h("form", { onsubmit, onkeydown }, labels, problem, h("div", "actions", more, send));
  if (draft) keepDraft(element, draft);
  return element;
}

/** @param {Child} title @param {string} kind @param {Child[]} content */
export function dialog(title, kind, ...content) {
  const element = h(
    "dialog",
    { class: kind, closedby: "any", "aria-labelledby": "dialog-title" },
    h("h2", { id: "dialog-title" }, title),
    content,
  );
  // Once something has been typed, a stray click outside does not close it.
  element.addEventListener("input", () => element.setAttribute("closedby", "closerequest"));
  element.addEventListener("close", () => element.remove());
  document.body.append(element);
  element.showModal();
  return element;
}

/**
 * Holds the keys back until something has come, so that a name typed ahead of its box is not taken for commands.
 * Esc calls it off.
 * @template T
 * @param {string} label @param {(signal: AbortSignal) => Promise<T>} work
 */
export async function waitFor(label, work) {
  const [box, control] = [dialog(loading(label), "waiting"), new AbortController()];
  box.addEventListener("close", () => control.abort());
  try {
    return await work(control.signal);
  } finally {
    box.close();
    box.remove();
  }
}

/**
 * @param {{title: Child, note?: Child, fields?: Field[], action: string, near?: Element | null, kind?: string,
 *   more?: Child, draft?: string, outlives?: boolean}} request
 * @param {Submit} submit
 */
export function ask({ title, note, fields = [], action, near, kind = "", more, draft, outlives }, submit) {
  const cancel = button("Cancel", () => element.close());
  const content = form(fields, action, (values) => submit(values).then(() => element.close()), {
    more: [more, cancel],
    draft,
    outlives,
  });
  const element = dialog(title, near ? "beside" : kind, note && h("div", "note", note), content);
  const first = element.querySelector("input, textarea");
  const isText = first instanceof HTMLInputElement || first instanceof HTMLTextAreaElement;
  if (isText && !first.matches(".source-text") && !content.querySelector(".draft")) first.select();
  /** @type {HTMLElement | null} */ (first ?? element.querySelector(".primary"))?.focus();
  if (near) {
    const place = near.getBoundingClientRect();
    const observer = new ResizeObserver(() => putBeside(element, place));
    for (const it of [element, document.body]) observer.observe(it);
    element.addEventListener("close", () => observer.disconnect());
  }
  return element;
}

/** @param {HTMLElement} element @param {DOMRect} place */
function putBeside(element, place) {
  const own = element.getBoundingClientRect();
  const fitsBelow = place.bottom + own.height + 14 < innerHeight;
  element.style.left = `${Math.max(8, Math.min(place.left - 16, innerWidth - own.width - 8))}px`;
  element.style.top = `${Math.max(8, fitsBelow ? place.bottom + 6 : Math.min(place.top, innerHeight) - own.height - 6)}px`;
}
