// Brings notes in from elsewhere: shows what would change and what conflicts, and then what was done.

import { call } from "../lib/api.js";
import { ask, waitFor } from "../lib/dialog.js";
import { card, h } from "../lib/dom.js";
import { base64 } from "../lib/files.js";
import { count, plural } from "../lib/format.js";
import { link } from "../lib/route.js";
import { toast } from "../lib/states.js";
import { edit } from "./history.js";

/**
 * Ends when its dialog is closed.
 * @param {{binary: string, title: string, about: string, action: string, done: string}} words
 * @param {(options: {dry_run?: boolean, overwrite?: boolean}, signal?: AbortSignal) => Promise<Results["import"]>} merge
 */
export async function offerMerge({ binary, title, about, action, done }, merge) {
  const plan = await waitFor("Finding what would change", (signal) => merge({ dry_run: true }, signal));
  /** @param {string} heading @param {number} total @param {Child[]} rows */
  const group = (heading, total, rows) =>
    total > 0 &&
    card(
      heading,
      total,
      h("div", "change", rows),
      rows.length < total && h("p", "finding note", `and ${count(total - rows.length)} more`),
    );
  const edits = (/** @type {Edit[]} */ all) => all.slice(0, 500).map((it) => edit(binary, it));
  const effect =
    plan.edit_count > 0
      ? `That is ${plural(plan.edit_count, "edit")}, as one change that can be undone.`
      : "Nothing in it is new here.";
  const note = h(
    "div",
    "stack",
    h("p", "", `${about} ${effect}`),
    group("Already set otherwise", plan.conflict_count, edits(plan.conflicts)),
    group(
      "Cannot be used",
      plan.skipped_count,
      plan.skipped.map((it) => h("p", "finding", it)),
    ),
    group("New", plan.edit_count, edits(plan.edits)),
  );
  const choice = { name: "conflicts", label: "What is already set", options: ["keep", "overwrite"] };
  const fields = plan.conflict_count > 0 ? [choice] : [];
  const box = ask({ title, note, fields, action, kind: "vast" }, async ({ conflicts }) => {
    const overwrite = conflicts === "overwrite";
    const { change, edit_count, conflict_count, skipped_count } = await merge({ overwrite });
    const outcome = `${done} ${plural(edit_count, "edit")}`;
    toast(
      change
        ? h("a", { href: link([binary, "history"]) }, `${outcome}, as change #${change}.`)
        : `${outcome}.`,
      !overwrite && conflict_count > 0 && ` Kept ${count(conflict_count)} that were set otherwise.`,
      skipped_count > 0 && ` Skipped ${count(skipped_count)}.`,
    );
  });
  await new Promise((resume) => box.addEventListener("close", resume));
}

/** Whether a dropped file is knowledge about a program, and not one to examine. @param {File} file */
export function isNotes(file) {
  return /\.(json|h|hh|hpp)$/i.test(file.name);
}

/** @param {Subject} subject @param {File[]} files */
export async function importNotes({ id: binary, name }, files) {
  for (const file of files) {
    const sent = { binary, path: file.name, base64: await base64(file) };
    const about = `What ${file.name} says is merged into ${name}.`;
    await offerMerge(
      { binary, title: `Import ${file.name}?`, about, action: "Import", done: "Imported" },
      (options, signal) => call("import", { ...sent, ...options }, signal),
    );
  }
}
