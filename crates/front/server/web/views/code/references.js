// What refers to a thing, and what it refers to.

import { call } from "../../lib/api.js";
import { dialog } from "../../lib/dialog.js";
import { entry, h } from "../../lib/dom.js";
import { count } from "../../lib/format.js";
import { codeLink } from "../../lib/route.js";
import { qualified } from "../../lib/text.js";
import { VirtualList } from "../../lib/virtual.js";

const MAX_SHOWN = 200;

/** @param {string} binary @param {Reference} it */
function referrer(binary, it) {
  const name = (it.source ? `${it.source.file_name}: ` : "") + (it.function ?? "data");
  return entry(
    codeLink(it.source?.binary ?? binary, it.from),
    false,
    qualified(name),
    h("small", "", it.kind),
    h("small", "", it.from.slice(2)),
  );
}

/** @param {string} binary @param {string} target @param {string} name */
export function listReferences(binary, target, name) {
  const total = h("span", "count");
  const list = new VirtualList(
    "References",
    (/** @type {Reference} */ it) => referrer(binary, it),
    (number) => {
      total.textContent = count(number);
      list.element.style.maxHeight = `${Math.max(number, 4) * 24}px`;
    },
  );
  const box = dialog(["References to ", h("code", "", name), total], "roomy", list.element);
  box.addEventListener(
    "click",
    (event) => event.target instanceof Element && event.target.closest("a") && box.close(),
  );
  list.start((start, limit, signal) => call("xrefs", { binary, target, limit, cursor: `@${start}` }, signal));
  list.cursor = 0;
  list.element.focus();
}

/** @param {string} binary @param {Listing} listing @param {AbortSignal} signal */
export async function neighbours(binary, listing, signal) {
  const target = listing.function ?? listing.address;
  const [to, from] = await Promise.all([
    call("xrefs", { binary, target, limit: MAX_SHOWN }, signal),
    call("xrefs", { binary, target, direction: "from", limit: 5000 }, signal),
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
  return [
    group(
      listing.function ? "Callers" : "Used by",
      to.total,
      to.items.map((it) => referrer(binary, it)),
    ),
    groups,
  ];
}
