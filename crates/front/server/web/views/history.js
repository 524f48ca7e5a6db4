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
    const shown = edits.slice(0, EDITS_TOLD).map((it) => edit(binary, it));
    toast(h("div", "undid", `Undid ${plural(edits.length, "edit")}.`, shown));
  });
}

/** @param {string} binary @param {string} run */
export function undoRun(binary, run) {
  const note =
    "Its edits are taken back as one change, except those that have been changed since. The run cannot be resumed afterwards.";
  ask({ title: `Undo all of ${run}?`, note, action: "Undo the run" }, async () => {
    const { edits, kept } = await call("undo", { binary, run });
    toast(
      `Undid ${plural(edits.length, "edit")}`,
      kept.length > 0 && `, and kept ${kept.length} that had been changed or used since`,
      ".",
    );
  });
}

/** @param {string} binary @param {Edit} it */
export function edit(binary, it) {
  const place = it.address && h("a", { href: link([binary, "code", it.address]) }, it.address);
  return h(
    "div",
    "edit",
    h("span", "note", it.action.replace("_", " ")),
    h("code", "", place, " ", it.variable ?? it.subject),
    h(
      "code",
      "",
      it.old !== null && h("del", "", it.old),
      it.old !== null && it.new !== null && " → ",
      it.new !== null && h("ins", "", it.new),
    ),
  );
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
      run && h("a", { class: "note", href: link([binary, "swarm", run]) }, run),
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
    placeholder: "Filter by author, run or value",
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
