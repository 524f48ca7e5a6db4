// What a file is, and the report on it.

import { call } from "../lib/api.js";
import { badge, button, card, fill, h } from "../lib/dom.js";
import { bytes, count } from "../lib/format.js";
import { link } from "../lib/route.js";
import { empty, load, sentence } from "../lib/states.js";
import { qualified } from "../lib/text.js";

/** A larger file can take minutes, so its triage waits to be asked for. */
const MAX_UNASKED = 20 << 20;
const FIRST_ROWS = 12;
/** @type {[string, string[]][]} */
const GROUPS = [
  ["Behaviour", ["behavior", "yara", "prompt_injection", "metadata"]],
  ["Indicators", ["network_ioc", "host_ioc"]],
  ["Hidden strings", ["hidden_string"]],
  ["Functions to read first", ["notable_function"]],
  ["Notable strings", ["notable_string"]],
];

/** @type {Map<string | undefined, Triage>} */
const reports = new Map();

/**
 * A report quotes names, so an edit outdates it.
 * @param {string | undefined} binary
 */
export function forgetReport(binary) {
  reports.delete(binary);
}

/** @param {string} binary @param {AbortSignal} signal */
export async function reportOn(binary, signal) {
  const report = reports.get(binary) ?? (await call("triage", { binary }, signal));
  reports.set(binary, report);
  return report;
}

/**
 * What tools take for one of a report's files.
 * @param {Subject} subject @param {string} sha256
 */
export function binaryOf(subject, sha256) {
  return sha256 === subject.sha256 ? subject.id : sha256;
}

/** @param {[string, Child][]} rows */
export function facts(rows) {
  return h(
    "dl",
    "facts",
    rows.map(([name, value]) => value && [h("dt", "", name), h("dd", "", value)]),
  );
}

/** @param {HTMLElement[]} rows */
function folded(rows) {
  if (rows.length <= FIRST_ROWS + 2) return rows;
  const more = button(
    `Show all ${rows.length}`,
    () => {
      more.replaceWith(...rows.slice(FIRST_ROWS));
      rows[FIRST_ROWS].focus();
    },
    "wide",
  );
  return [rows.slice(0, FIRST_ROWS), more];
}

/** @param {Subject} subject @param {Finding} it */
function finding(subject, it) {
  const isValue = it.kind.endsWith("_ioc") || it.kind.endsWith("_string");
  const isFunction = it.kind === "notable_function";
  return h(
    "a",
    { class: "finding", href: link([subject.id, "evidence", it.id]) },
    it.type ? badge("info", it.type.replaceAll("_", " ")) : !isValue && !isFunction && badge(it.severity),
    h("span", "grow", isValue ? h("code", "", it.value) : it.claim),
    it.attack.length > 0 && h("small", "", it.attack[0]),
    it.function && !isFunction && qualified(it.function, "where"),
  );
}

/** @param {Subject} subject @param {Triage} report */
function findings(subject, report) {
  const { classification, rationale, score } = report.verdict;
  const known = GROUPS.flatMap((it) => it[1]);
  const groups = GROUPS.map(([title, kinds], index) => {
    const own = report.findings.filter(
      (it) => kinds.includes(it.kind) || (index === 0 && !known.includes(it.kind)),
    );
    return own.length > 0 && card(title, own.length, folded(own.map((it) => finding(subject, it))));
  });
  const limits = report.limitations.map((it) =>
    h("p", "finding", badge("info", it.stage), sentence(it.message)),
  );
  return [
    h(
      "section",
      { class: "verdict", "data-tone": classification },
      h("h2", "", sentence(`${classification.replace("_", " ")} `), h("small", "", `score ${score}`)),
      h("p", "", rationale),
    ),
    groups,
    limits.length > 0 && card("Limitations", limits.length, folded(limits)),
  ];
}

/** @param {Subject} subject @param {Triage} report */
function details(subject, report) {
  const recovered = report.recovered.map((it) => {
    const content = [h("span", "grow", it.file_name), h("small", "", `${it.format}, ${bytes(it.size)}`)];
    return it.arch
      ? h("a", { class: "finding", href: link([it.sha256]) }, content)
      : h("p", "finding", content);
  });
  const techniques = report.attack.map((it) =>
    h(
      "a",
      { class: "finding", href: link([subject.id, "evidence", it.findings[0]]) },
      h("span", "grow", it.name ?? it.id),
      h("small", "", it.id),
    ),
  );
  const sections = report.sections.map((it) =>
    h(
      "a",
      { class: "finding", href: link([subject.id, "code", it.address]) },
      h("code", "grow", it.name),
      h("small", "", bytes(it.size)),
      h("code", "where", it.permissions),
      h("meter", {
        max: 8,
        high: 7.2,
        optimum: 0,
        value: it.entropy ?? 0,
        title: `Entropy ${it.entropy ?? 0} of 8`,
      }),
    ),
  );
  /** @type {[string, HTMLElement[]][]} */
  const cards = [
    ["Files inside", recovered],
    ["ATT&CK", techniques],
    ["Sections", sections],
  ];
  return cards.map(([title, rows]) => rows.length > 0 && card(title, rows.length, folded(rows)));
}

/** @param {Subject} subject @param {Examined} [sample] */
function identity({ id, program, sha256 }, sample) {
  const at = (/** @type {string | null | undefined} */ address) =>
    address && h("a", { href: link([id, "code", address]) }, h("code", "", address));
  return card(
    "File",
    null,
    facts([
      ["SHA-256", h("code", "", sha256)],
      ["MD5", sample && h("code", "", sample.md5)],
      ["Compiler", sample?.compiler],
      ["Packer", sample?.packer?.name],
      ["Signed by", sample?.signers.map((it) => it.subject).join("; ")],
      ["Entry", at(program?.entry)],
      ["main", at(program?.main)],
      ["Libraries", program?.libraries.slice(0, 40).join(", ")],
      [
        "Warnings",
        program?.warnings
          .slice(0, 5)
          .map((it) => it.message)
          .join("; "),
      ],
    ]),
  );
}

/** @type {ViewMaker} */
export function overview(subject, signal) {
  const { id, program } = subject;
  const [report, side] = [h("div", "stack"), h("div", "stack", identity(subject))];
  const triage = () =>
    load(report, signal, "Examining what it does", async (signal) => {
      const result = await reportOn(id, signal);
      fill(side, identity(subject, result.sample), details(subject, result));
      return findings(subject, result);
    });
  /** @param {string} list @param {number} total */
  const figure = (list, total) =>
    h("a", { class: "figure", href: link([id, "code"], { list }) }, h("strong", "", count(total)), list);
  const heading = h(
    "div",
    "heading",
    h(
      "div",
      "grow",
      h("h1", "", subject.name),
      h(
        "p",
        "note",
        program
          ? `${program.format.toUpperCase()} ${program.kind.replaceAll("_", " ")} for ${program.arch}, ${bytes(program.size)}`
          : "Zip archive",
      ),
    ),
    program && [
      figure("functions", program.function_count),
      figure("strings", program.string_count),
      figure("imports", program.import_count),
      figure("exports", program.export_count),
    ],
  );
  const waits = (program?.size ?? 0) > MAX_UNASKED && !reports.has(id);
  const offer = () =>
    fill(
      report,
      h(
        "section",
        "card",
        empty(
          "No report yet",
          "The triage of a file this large can take minutes.",
          button("Start the triage", triage, "primary"),
        ),
      ),
    );
  return {
    element: h("div", "sheet", h("div", "broad", heading, h("div", "report", report, side))),
    show: waits ? offer : triage,
  };
}
