// What shows in place of content: that it is coming, that there is none, or why it failed.

import { Refusal } from "./api.js";
import { button, fill, h } from "./dom.js";

/** Quicker answers than this come without a flicker. */
const PATIENCE_MS = 160;
const TOAST_MS = 7000;

/** A message can also start with a name from the program, whose case matters. */
const OPENING =
  /^(?:a|an|the|it|its|this|that|there|they|no|not|nothing|none|only|all|each|every|one|some|someone|if|for|to|in|at|cannot|bad|choose|give|use|write|start|try|save|correct|make|see|closest:) /;

/** @param {string} text */
export function sentence(text) {
  return text.replace(OPENING, (it) => it[0].toUpperCase() + it.slice(1));
}

/**
 * Leaves out the advice that is for a caller of the tools, such as which of them to call next.
 * @param {string} hint
 */
function forPage(hint) {
  const clauses = hint.split(/(?=; |, or )/).filter((it) => !/`[a-z][a-z_]+[` ]|\bbatch\b/.test(it));
  return clauses.join("").replace(/^(?:; |, or )/, "");
}

/** @param {string} title @param {Child[]} more */
export function empty(title, ...more) {
  return h("div", "state", h("strong", "", title), more.length > 0 && h("p", "", more));
}

/** @param {string} label */
export function loading(label) {
  return h("div", { class: "state loading", role: "status" }, h("span", "spinner"), label);
}

/** @param {unknown} error @param {Child} [remedy] */
export function failure(error, remedy) {
  const { message, hint } = /** @type {Failure} */ (error);
  return h(
    "div",
    { class: "failure", role: "alert" },
    h("strong", "", sentence(message)),
    hint && forPage(hint) && h("p", "", sentence(forPage(hint))),
    remedy,
  );
}

/** @param {unknown} error */
export function isAbort(error) {
  return error instanceof DOMException && error.name === "AbortError";
}

/** @type {WeakMap<HTMLElement, AbortController>} */
const pending = new WeakMap();

/**
 * Fills an element with what `make` gives, and calls off the element's last load. Without a label, what is there
 * stays until then. If `make` gives nothing, it has filled the element itself.
 * @param {HTMLElement} element @param {AbortSignal} parent @param {string | null} label
 * @param {(signal: AbortSignal) => Promise<Child | void>} make
 */
export async function load(element, parent, label, make) {
  const control = new AbortController();
  const signal = AbortSignal.any([parent, control.signal]);
  pending.get(element)?.abort();
  pending.set(element, control);
  const timer = setTimeout(() => label && !signal.aborted && fill(element, loading(label)), PATIENCE_MS);
  try {
    const content = await make(signal);
    if (content && !signal.aborted) fill(element, content);
  } catch (error) {
    if (signal.aborted) return;
    fill(
      element,
      failure(
        error,
        button("Try again", () => load(element, parent, label, make)),
      ),
    );
    if (!(error instanceof Refusal)) throw error;
  } finally {
    clearTimeout(timer);
  }
}

export const toasts = h("div", { class: "toasts", "aria-live": "polite" });

/** @param {Child[]} content */
export function toast(...content) {
  const element = h("div", "toast", content);
  toasts.replaceChildren(element);
  /** @returns {unknown} */
  const leave = () => (element.matches(":hover") ? setTimeout(leave, TOAST_MS) : element.remove());
  setTimeout(leave, TOAST_MS);
}

/**
 * For a deed that has no place of its own to show a failure.
 * @param {() => Promise<unknown>} deed
 */
export function attempt(deed) {
  return deed().catch((error) => isAbort(error) || toast(failure(error)));
}

/**
 * Runs `work` for each call, but never twice at once: calls that come meanwhile make one more run.
 * @param {() => Promise<unknown>} work @param {number} pause
 */
export function coalesced(work, pause = 250) {
  let [isBusy, isWanted] = [false, false];
  return async () => {
    isWanted = true;
    if (isBusy) return;
    isBusy = true;
    try {
      while (isWanted) {
        isWanted = false;
        await work();
        await new Promise((resume) => setTimeout(resume, pause));
      }
    } finally {
      isBusy = false;
    }
  };
}
