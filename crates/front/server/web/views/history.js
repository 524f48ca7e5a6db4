// Who changed what, and undoing it.

import { call } from "../lib/api.js";
import { ask } from "../lib/dialog.js";
import { badge, button, h } from "../lib/dom.js";
import { count, plural, time } from "../lib/format.js";
import { link } from "../lib/route.js";
import { attempt, coalesced, empty, load, toast } from "../lib/states.js";

const PAGE = 50;
const EDITS_SHOWN = 8;
const EDITS_TOLD = 3;

/** @param {string} binary @param {number} [change] the default is the caller's last */
export function undo(binary, change) {
  return attempt(async () => {
    const { edits } = await call("undo", { binary, change });
    toast(told(binary, `Undid ${plural(edits.length, "edit")}.`, edits));
  });
}

/** @param {string} binary @param {string} run */
export function undoRun(binary, run) {
  const note =
    "Its edits are taken back as one change, except those that have been changed since. The run cannot be resumed afterwards.";
  ask({ title: "Undo the whole run?", note, action: "Undo the run" }, async () => {
    const { edits, kept } = await call("undo", { binary, run });
    const rest = kept.length > 0 ? ` Kept ${count(kept.length)} that had been changed or used since:` : "";
    toast(told(binary, `Undid ${plural(edits.length, "edit")}.${rest}`, kept));
  });
}

/**
 * A type is stored whole, so of two versions only the lines that differ are shown.
 * @param {string | null} own @param {string | null} other
 */
function differing(own, other) {
  const linesOf = (/** @type {string | null} */ text) =>
    text?.split("\n").map((it) => it.replace(/\/\/.*/, "").trim()) ?? [];
  const same = new Set(linesOf(other));
  const lines = linesOf(own).filter((it) => !same.has(it));
  return lines.length > 0 ? lines.join(" ") : null;
}

/** @param {string} binary @param {Edit} it */
export function edit(binary, it) {
  const isType = ["declare", "undeclare"].includes(it.action);
  const [old, now] = isType
    ? [differing(it.old, it.new), differing(it.new, it.old)]
    : [it.old, it.new].map((value) =>
        it.action === "patch" ? value?.replace(/^patch-\w+: /, "") : (value ?? it.default),
      );
  const href = isType
    ? link([binary, "types", it.subject ?? ""])
    : it.address && link([binary, "code", it.address]);
  const holder = isType ? it.subject : (it.name ?? it.address);
  const place = href && h("a", { href, title: it.address }, holder);
  const inner = it.variable
    ? (it.action === "rename" && now) || it.variable_name || "a variable"
    : !isType && it.subject;
  return h(
    "div",
    "edit",
    h("span", "note", it.action.replace("_", " ")),
    h("code", "", inner, inner && place && h("span", "note", " in "), place),
    h("code", "", old && h("del", "", old), old && now && " → ", now && h("ins", "", now)),
  );
}

/** For a toast. @param {string} binary @param {string} lead @param {Edit[]} edits */
export function told(binary, lead, edits) {
  const rest = edits.length - EDITS_TOLD;
  const shown = edits.slice(0, EDITS_TOLD).map((it) => edit(binary, it));
  return h("div", "told", lead, shown, rest > 0 && h("p", "note", `and ${count(rest)} more`));
}

/** @param {string} binary @param {Change} it @param {boolean} [isRunUndone] */
export function change(binary, it, isRunUndone = false) {
  const { run } = it;
  const isUndone = isRunUndone || it.undone_by !== null;
  const rest = it.edits.slice(EDITS_SHOWN, 2000);
  const more = button(
    `Show ${count(rest.length)} more`,
    () => more.replaceWith(...rest.map((own) => edit(binary, own))),
    "wide",
  );
  return h(
    "article",
    isUndone ? "card change undone" : "card change",
    h(
      "h2",
      "",
      h("span", "count", `#${it.change}`),
      it.author,
      run && h("a", { class: "note", href: link([binary, "swarm", run]), title: run }, "in a run"),
      it.undoes && badge("info", it.redoes ? `redoes #${it.redoes}` : `undoes #${it.undoes}`),
      isUndone && badge("undone"),
      h("span", "grow"),
      h("span", "note", time(it.time)),
      run && !isUndone && button("Undo the run", () => undoRun(binary, run)),
      !isUndone && !it.redoes && button(it.undoes ? "Redo" : "Undo", () => undo(binary, it.change)),
    ),
    it.edits.slice(0, EDITS_SHOWN).map((own) => edit(binary, own)),
    rest.length > 0 && more,
  );
}

/** @type {ViewMaker} */
export function changes({ id: binary }, signal) {
  const list = h("div", "stack");
  const search = h("input", {
    type: "search",
    placeholder: "Filter by name, author or value",
    "aria-label": "Filter the changes",
  });
  let limit = PAGE;
  const more = () => {
    limit *= 4;
    show();
  };
  const show = () =>
    load(list, signal, list.hasChildNodes() ? null : "Reading the history", async (signal) => {
      const page = await call("history", { binary, filter: search.value, limit }, signal);
      if (page.total > 0)
        return [
          page.items.map((it) => change(binary, it)),
          page.next_cursor && button("Show older changes", more),
        ];
      return search.value
        ? empty("No change matches")
        : empty(
            "Nothing has been changed yet",
            "Every name, type, comment and patch, yours or an agent's, is listed here and can be undone.",
          );
    });
  search.addEventListener("input", show);
  const refresh = coalesced(show);
  return {
    element: h(
      "div",
      "sheet",
      h("div", "narrow", h("div", "heading", h("h1", "grow", "History"), search), list),
    ),
    show,
    hear: (news) => news.event !== "run" && refresh(),
  };
}
