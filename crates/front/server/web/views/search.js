// One search over names, strings, C, constants and bytes. Hits show as they are found.

import { call } from "../lib/api.js";
import { append, button, card, fill, h } from "../lib/dom.js";
import { count, plural } from "../lib/format.js";
import { amend, link } from "../lib/route.js";
import { empty, failure, isAbort } from "../lib/states.js";
import { coloured, qualified, replaced } from "../lib/text.js";

const TYPING_MS = 250;
/** A call returns with what it has after this long. */
const STEP_SECONDS = 1;
const FIRST_HITS = 50;

/** @param {string} query */
function isNumber(query) {
  return /^-?(?:0x[\da-f]+|\d+)$/i.test(query);
}

/** One byte alone is everywhere. @param {string} query */
function isBytes(query) {
  return /^(?:[\da-f?]{2} *){2,}$/i.test(query);
}

/** @type {{title: string, kind?: string, suits?: (query: string) => boolean}[]} */
const GROUPS = [
  { title: "Names", kind: "names" },
  { title: "Strings", kind: "strings" },
  { title: "Comments", kind: "comments" },
  { title: "Constants", kind: "constants", suits: isNumber },
  { title: "Bytes", kind: "bytes", suits: isBytes },
  { title: "C", kind: "code" },
];

/** @param {string} binary @param {Hit} hit @param {string} query */
function row(binary, { kind, address, function: holder, text }, query) {
  const rest = kind === "code" ? coloured : (/** @type {string} */ it) => it;
  const shown = text.slice(0, 400).replaceAll("\n", "\\n");
  const wanted = new RegExp(query.replace(/[^\w ]/g, "\\$&"), "gi");
  const pieces = replaced(shown, wanted, ([found]) => h("mark", "", found));
  return h(
    "a",
    {
      class: "finding",
      href: link([binary, "code", address ?? ""], { reads: kind === "code" ? text.slice(0, 200) : "" }),
    },
    h(
      "code",
      "grow",
      pieces.map((it) => (typeof it === "string" ? rest(it) : it)),
    ),
    holder && holder !== text && qualified(holder, "where"),
    h("small", "", address?.slice(2)),
  );
}

/**
 * A function that takes longer than a step is skipped by it. So that is decompiled by itself, and the step is taken again.
 * @param {{binary: string, kind?: string, query: string, cursor: string | null, limit: number}} input @param {AbortSignal} signal
 */
async function step(input, signal) {
  const tried = new Set();
  for (;;) {
    const page = await call("search", { ...input, timeout_s: STEP_SECONDS }, signal);
    const untried = page.skipped.filter((it) => !tried.has(it));
    if (untried.length === 0) return page;
    for (const target of untried) {
      tried.add(target);
      await call("decompile", { binary: input.binary, target, limit: 1 }, signal).catch(() =>
        signal.throwIfAborted(),
      );
    }
  }
}

/**
 * A card that is hidden if it ends with nothing to say.
 * @param {string} binary @param {(typeof GROUPS)[number]} group @param {string} query @param {AbortSignal} signal
 */
function hits(binary, { title, kind }, query, signal) {
  const [rows, foot] = [h("div"), h("div")];
  const element = card(title, 0, rows, foot);
  element.ariaLabel = title;
  const total = /** @type {HTMLElement} */ (element.querySelector(".count"));
  /** @type {string | null} */
  let cursor = null;
  let [found, skipped] = [0, 0];
  const search = async (/** @type {number} */ wanted) => {
    element.ariaBusy = "true";
    fill(foot, h("p", "finding note", h("span", "spinner"), "Searching"));
    try {
      do {
        const page = await step({ binary, kind, query, cursor, limit: wanted - found }, signal);
        append(
          rows,
          page.items.map((it) => row(binary, it, query)),
        );
        [cursor, found, skipped] = [
          page.next_cursor,
          found + page.items.length,
          skipped + page.skipped.length,
        ];
        total.textContent = `${count(found)}${cursor ? " so far" : ""}`;
      } while (cursor && found < wanted);
      fill(
        foot,
        skipped > 0 &&
          h("p", "finding note", `${plural(skipped, "function")} could not be decompiled, or searched.`),
        cursor && button("Find more", () => search(found * 4), "wide"),
      );
      element.hidden = found + skipped === 0;
    } catch (error) {
      if (!isAbort(error)) fill(foot, failure(error));
    }
    element.ariaBusy = "false";
  };
  return { element, done: search(FIRST_HITS) };
}

/** @type {ViewMaker} */
export function search({ id: binary }, signal) {
  const results = h("div", "stack");
  let [control, timer, shown] = [new AbortController(), 0, "\0"];
  const start = async () => {
    clearTimeout(timer);
    const query = input.value.trim();
    if (signal.aborted || query === shown) return;
    shown = query;
    amend(link([binary, "search"], { q: query }));
    control.abort();
    control = new AbortController();
    const own = AbortSignal.any([signal, control.signal]);
    const help =
      "Text in any case, a /regular expression/, a number such as 0x1f, or bytes such as 48 8d ?? 05.";
    if (!query) return fill(results, empty("Search names, strings, C, constants and bytes", help));
    const groups = GROUPS.filter((it) => it.suits?.(query) ?? true).map((it) => hits(binary, it, query, own));
    fill(
      results,
      groups.map((it) => it.element),
    );
    await Promise.all(groups.map((it) => it.done));
    if (!own.aborted && groups.every((it) => it.element.hidden))
      fill(results, empty("Nothing was found", help));
  };
  const oninput = () => {
    clearTimeout(timer);
    timer = setTimeout(start, TYPING_MS);
  };
  /** @param {KeyboardEvent} event */
  const onkeydown = (event) => {
    const all = [input, ...results.querySelectorAll("a")];
    const place = all.indexOf(/** @type {HTMLAnchorElement} */ (event.target));
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (event.key === "Enter" && place === 0) start();
    if (!step) return;
    event.preventDefault();
    all[place + step]?.focus();
  };
  const input = h("input", {
    type: "search",
    class: "query",
    placeholder: "Search",
    "aria-label": "Search the program",
    spellcheck: "false",
    oninput,
  });
  /** @param {Route} route */
  const show = ({ query }) => {
    input.value = query.get("q") ?? "";
    input.focus({ preventScroll: true });
    start();
  };
  return { element: h("div", { class: "sheet", onkeydown }, h("div", "narrow", input, results)), show };
}
