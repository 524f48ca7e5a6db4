// What refers to a thing, and what it refers to.

import { call } from "../../lib/api.js";
import { dialog } from "../../lib/dialog.js";
import { entry, h } from "../../lib/dom.js";
import { count } from "../../lib/format.js";
import { codeLink, link } from "../../lib/route.js";
import { coloured, qualified } from "../../lib/text.js";
import { VirtualList } from "../../lib/virtual.js";

const MAX_SHOWN = 200;
const MAX_DECOMPILED = 30;
const PATIENCE_MS = 1500;

/** @param {string} binary @param {Reference} it */
function referrer(binary, it) {
  const name = (it.source ? `${it.source.file_name}: ` : "") + (it.function ?? "data");
  return entry(
    codeLink(it.source?.binary ?? binary, it.from),
    false,
    qualified(name),
    it.code && h("code", { class: "quoted", title: it.code }, coloured(it.code)),
    h("small", "", it.possible ? `possible ${it.kind}` : it.kind),
    h("small", "", it.from.slice(2)),
  );
}

/**
 * @template T
 * @param {Child} title @param {(item: T) => HTMLElement} row
 * @param {(start: number, limit: number, signal: AbortSignal) => Promise<Page<T>>} source
 */
function chooser(title, row, source) {
  const total = h("span", "count");
  const list = new VirtualList("References", row, (number) => {
    total.textContent = count(number);
    list.element.style.maxHeight = `${Math.max(number, 4) * 24}px`;
  });
  const box = dialog([title, total], "wide", list.element);
  box.addEventListener(
    "click",
    (event) => event.target instanceof Element && event.target.closest("a") && box.close(),
  );
  list.start(source);
  list.cursor = 0;
  list.element.focus();
}

/** @param {string} binary @param {string} target @param {string} name */
export function listReferences(binary, target, name) {
  /** Lines of C take a decompilation each, so they come only with a short list. @param {number} start @param {number} limit @param {AbortSignal} signal */
  const source = async (start, limit, signal) => {
    const input = { binary, target, limit, cursor: `@${start}` };
    const page = await call("xrefs", input, signal);
    const isShort = new Set(page.items.map((it) => it.function)).size <= MAX_DECOMPILED;
    const patience = AbortSignal.any([signal, AbortSignal.timeout(PATIENCE_MS)]);
    return isShort ? call("xrefs", { ...input, code: true }, patience).catch(() => page) : page;
  };
  chooser(["References to ", h("code", "", name)], (it) => referrer(binary, it), source);
}

/**
 * @param {string} binary @param {Listing} listing @param {string} variable
 * @param {(listing: Listing, number: number) => string} addressOfLine
 */
export function listUses(binary, listing, variable, addressOfLine) {
  const isIt = (/** @type {Part} */ it) => it.variable === variable;
  const uses = [...listing.lines.entries()].filter(([, parts]) => parts.some(isIt));
  /** @param {[number, Part[]]} use */
  const row = ([number, parts]) =>
    entry(
      link([binary, "code", addressOfLine(listing, number)], { line: `${number}` }),
      false,
      h("small", "", number + 1),
      h(
        "code",
        "grow",
        coloured(
          parts
            .map((it) => it.text)
            .join("")
            .trim(),
        ),
      ),
    );
  chooser(["Uses of ", h("code", "", uses[0]?.[1].find(isIt)?.text)], row, async (start, limit) => ({
    items: uses.slice(start, start + limit),
    total: uses.length,
    next_cursor: null,
  }));
}

/**
 * Also returns all the references that leave the function.
 * @param {string} binary @param {Listing} listing @param {string | undefined} object where the data starts @param {AbortSignal} signal
 */
export async function neighbours(binary, listing, object, signal) {
  const target = listing.function ?? object ?? listing.address;
  const [to, from] = await Promise.all([
    call("xrefs", { binary, target, limit: MAX_SHOWN }, signal),
    call("xrefs", { binary, target, direction: "from", limit: 10_000 }, signal),
  ]);
  const own = new Set(listing.instructions.map((it) => it.address));
  const distinct = [...Map.groupBy(from.items, (it) => it.to).values()].filter(
    ([it]) => it.to === target || !own.has(it.to),
  );
  /** @param {Reference[]} same */
  const row = (same) => {
    const [{ to: address, to_name: name }] = same;
    return entry(
      codeLink(binary, address),
      false,
      name[0] === '"' ? h("code", { class: "grow string", title: name }, name) : qualified(name),
      same.length > 1 && h("small", "", `×${same.length}`),
    );
  };
  const kind = (/** @type {Reference[]} */ [it]) =>
    ["call", "jump"].includes(it.kind) ? "Callees" : it.to_name[0] === '"' ? "Strings" : "Data";
  /** @param {string} title @param {number} total @param {HTMLElement[]} rows */
  const group = (title, total, rows) =>
    h(
      "section",
      { "aria-label": title },
      h("h3", "", title, h("span", "count", count(total))),
      rows.slice(0, MAX_SHOWN),
      total > MAX_SHOWN && h("p", "note", `and ${count(total - MAX_SHOWN)} more`),
    );
  const groups = (listing.function ? ["Callees", "Strings", "Data"] : []).map((title) => {
    const rows = distinct.filter((it) => kind(it) === title).map(row);
    return group(title, rows.length, rows);
  });
  const content = [
    group(
      listing.function ? "Callers" : "Used by",
      to.total,
      to.items.map((it) => referrer(binary, it)),
    ),
    groups,
  ];
  return { content, outgoing: from.items };
}
