// What can be done with a file as a whole: downloads, importing notes, and taking it out of the store.

import { call } from "../lib/api.js";
import { ask, dialog } from "../lib/dialog.js";
import { button, h } from "../lib/dom.js";
import { pick, save } from "../lib/files.js";
import { bytes, plural } from "../lib/format.js";
import { go, link } from "../lib/route.js";
import { attempt, load, sentence, toast } from "../lib/states.js";
import { importNotes } from "./merging.js";
import { forgetReport, reportOn } from "./reports.js";

const REPORTS = {
  html: "HTML",
  markdown: "Markdown",
  text: "Text",
  json: "JSON",
  stix: "STIX",
  misp: "MISP",
  yara: "YARA draft",
  csv: "CSV",
};

/** @typedef {(signal: AbortSignal) => Promise<Results["download"]>} Source */

/** @param {Results["download"]} download */
export function saved(download) {
  save(download);
  return h(
    "div",
    "stack",
    h("p", "", `Downloaded ${download.file_name}, ${bytes(download.size)}.`),
    download.warnings.map((it) => h("p", "warning", sentence(it))),
  );
}

/** @param {Subject} subject */
export function offerFiles(subject) {
  const { id: binary, program } = subject;
  const [outcome, control] = [h("div", { class: "outcome", role: "status" }), new AbortController()];
  /** @param {string} label @param {Source} source */
  const offer = (label, source) =>
    button(label, () => load(outcome, control.signal, "Making it", (signal) => source(signal).then(saved)));
  /** @param {string} label @param {string} format */
  const exported = (label, format) => offer(label, (signal) => call("download", { binary, format }, signal));
  const reports = Object.entries(REPORTS).map(([format, label]) =>
    offer(label, async (signal) =>
      call("download_report", { report: JSON.stringify(await reportOn(binary, signal)), format }, signal),
    ),
  );
  /** @param {() => unknown} next */
  const instead = (next) => () => {
    box.close();
    next();
  };
  const importing = () => pick((files) => attempt(() => importNotes(subject, files)));
  /** @param {string} title @param {Child[]} buttons */
  const group = (title, ...buttons) => h("section", "", h("h3", "", title), h("div", "choices", buttons));
  const box = dialog(
    ["Files of ", subject.name],
    "roomy",
    h(
      "div",
      "stack",
      group("Download the report", reports),
      program && [
        group(
          "Download the program",
          exported("With its patches", "binary"),
          exported("As a C project", "c"),
        ),
        group(
          "Download the notes",
          exported("For reswarm", "json"),
          exported("As a script for IDA", "ida"),
          exported("As a script for Ghidra", "ghidra"),
        ),
      ],
      group(
        "The store",
        program && button("Import notes or a C header", instead(importing)),
        button(
          "Remove it",
          instead(() => attempt(() => offerRemoval(binary, subject.name, program !== null))),
        ),
      ),
      outcome,
      h(
        "div",
        "actions",
        button("Close", () => box.close()),
      ),
    ),
  );
  box.addEventListener("close", () => control.abort());
}

/** @param {string} binary @param {string} name @param {boolean} isProgram @param {() => void} [removed] */
export async function offerRemoval(binary, name, isProgram, removed = () => go(link([]))) {
  const total = async (/** @type {"history" | "list_runs"} */ tool) =>
    isProgram ? (await call(tool, { binary, limit: 1 })).total : 0;
  const [changes, runs, { report }] = await Promise.all([
    total("history"),
    total("list_runs"),
    call("kept_report", { binary }),
  ]);
  const lost = [
    changes > 0 && plural(changes, "change"),
    runs > 0 && plural(runs, "run"),
    report && "a model's report",
  ].filter((it) => typeof it === "string");
  const note = [
    h("p", "", "The store's copy goes, with what was recovered from it. Your own file is left alone."),
    lost.length > 0 &&
      h("p", "warning", `This cannot be undone, and loses ${new Intl.ListFormat("en").format(lost)}.`),
  ];
  const notes = () => attempt(() => call("download", { binary, format: "json" }).then(save));
  const more = changes > 0 && button("Download the notes", notes);
  const box = ask({ title: `Remove ${name}?`, note, action: "Remove", more }, async () => {
    const { kept, freed_bytes } = await call("remove_binary", { binary, force: lost.length > 0 });
    toast(
      `Removed ${name}, and freed ${bytes(freed_bytes)}.`,
      kept.length > 0 && ` Kept ${plural(kept.length, "program")} from inside it, with edits or a report.`,
    );
    forgetReport(binary);
    removed();
  });
  // A stray Enter must not be what loses work.
  if (lost.length > 0) box.querySelector("button")?.focus();
}
