// What a file is, and the report on it.

import { call } from "../lib/api.js";
import { ask } from "../lib/dialog.js";
import { badge, button, card, facts, fill, h } from "../lib/dom.js";
import { bytes, count, dollars } from "../lib/format.js";
import { go, link } from "../lib/route.js";
import { coalesced, empty, load, sentence } from "../lib/states.js";
import { qualified } from "../lib/text.js";
import { knownReport, triage, withoutModel } from "./reports.js";

/** A larger file can take minutes, so its triage waits to be asked for. */
const MAX_UNASKED = 20 << 20;
const FIRST_ROWS = 12;
/** While agents are renaming, a report is made again no oftener than this. */
const REFRESH_MS = 3000;
/** @type {[string, string[]][]} */
const GROUPS = [
  ["Behaviour", ["behavior", "yara", "prompt_injection", "metadata"]],
  ["Indicators", ["network_ioc", "host_ioc"]],
  ["Hidden strings", ["hidden_string"]],
  ["Functions to read first", ["notable_function"]],
  ["Notable strings", ["notable_string"]],
];

/** The cards that have been unfolded, so that Back finds them so. @type {Set<string>} */
const unfolded = new Set();

/** @param {Subject} subject @param {string} title @param {HTMLElement[]} rows */
function folded({ id }, title, rows) {
  const key = `${id}/${title}`;
  if (rows.length === 0) return null;
  if (rows.length <= FIRST_ROWS + 2 || unfolded.has(key)) return card(title, rows.length, rows);
  const unfold = () => {
    unfolded.add(key);
    more.replaceWith(...rows.slice(FIRST_ROWS));
    rows[FIRST_ROWS].focus();
  };
  const more = button(`Show all ${rows.length}`, unfold, "wide");
  return card(title, rows.length, rows.slice(0, FIRST_ROWS), more);
}

/** @param {Subject} subject @param {Triage} report @param {Finding} it */
function finding(subject, report, it) {
  const file = report.recovered.find((other) => other.sha256 === it.artifact);
  const isValue = it.kind.endsWith("_ioc") || it.kind.endsWith("_string");
  const isFunction = it.kind === "notable_function";
  return h(
    "a",
    { class: "finding", href: link([subject.id, "evidence", it.id]) },
    it.type ? badge("info", it.type.replaceAll("_", " ")) : !isValue && !isFunction && badge(it.severity),
    h(
      "span",
      "grow",
      isFunction && [h("code", "subject", it.function ?? it.value), " "],
      isValue ? h("code", "", it.value) : it.claim,
    ),
    it.author && badge("low", it.author.startsWith("model:") ? "model" : "analyst"),
    it.attack.length > 0 && h("small", "", it.attack[0]),
    it.function && !isFunction && qualified(it.function, "where"),
    file && h("small", { class: "where", title: file.file_name }, `in ${file.file_name}`),
  );
}

/** @param {Subject} subject @param {Triage} report */
function findings(subject, report) {
  const { classification, rationale, score, suspicious_from, malicious_from } = report.verdict;
  const label = classification.replace("_", " ").replace(/^./, (it) => it.toUpperCase());
  const scale = `score ${score}; suspicious from ${suspicious_from}, malicious from ${malicious_from}`;
  const known = GROUPS.flatMap((it) => it[1]);
  const groups = GROUPS.map(([title, kinds], index) => {
    const own = report.findings.filter(
      (it) => kinds.includes(it.kind) || (index === 0 && !known.includes(it.kind)),
    );
    return folded(
      subject,
      title,
      own.map((it) => finding(subject, report, it)),
    );
  });
  const limits = report.limitations.map((it) =>
    h("p", "finding", badge("info", it.stage), sentence(it.message)),
  );
  const reviews = report.reviews
    .filter((it) => it.action !== "added")
    .map((it) =>
      h("p", "finding", badge("info", it.action), h("span", "grow", it.reason), h("small", "", it.author)),
    );
  return [
    h(
      "section",
      { class: "verdict", "data-tone": classification },
      h("h2", "", `${label} `, h("small", "", scale)),
      h("p", "", rationale),
    ),
    groups,
    folded(subject, "Changed in review", reviews),
    folded(subject, "Limitations", limits),
  ];
}

/**
 * The files that were recovered, each below the one that it came out of.
 * @param {Triage} report
 */
function recoveredTree({ sample, recovered, findings }) {
  const inside = Map.groupBy(recovered, (it) =>
    recovered.some((other) => other !== it && other.sha256 === it.parent) ? it.parent : sample.sha256,
  );
  /** @param {string} parent @param {number} depth @returns {HTMLElement[]} */
  const rows = (parent, depth) => {
    const children = inside.get(parent) ?? [];
    inside.delete(parent);
    return children.flatMap((it) => {
      const own = findings.filter((finding) => finding.artifact === it.sha256);
      const gravest = ["high", "medium"].find((severity) =>
        own.some((finding) => finding.severity === severity),
      );
      const content = [
        h("span", "grow", depth > 0 && h("span", "note", "└ "), it.file_name),
        gravest && badge(gravest),
        h("small", "", `${it.format}, ${bytes(it.size)}`),
      ];
      const row = it.arch
        ? h("a", { class: "finding", href: link([it.sha256]) }, content)
        : h("p", "finding", content);
      row.dataset.depth = `${depth}`;
      row.style.paddingLeft = `${14 + 14 * Math.max(0, depth - 0.5)}px`;
      return [row, ...rows(it.sha256, depth + 1)];
    });
  };
  return rows(sample.sha256, 0);
}

/** @param {Subject} subject @param {Triage} report */
function details(subject, report) {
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
    ["Files inside", recoveredTree(report)],
    ["ATT&CK", techniques],
    ["Sections", sections],
  ];
  return cards.map(([title, rows]) => folded(subject, title, rows));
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

/**
 * Which report is shown, and the way to the other.
 * @param {string} binary @param {Triage} report @param {boolean} hasKept @param {() => void} changed @param {AbortSignal} signal
 */
async function provenance(binary, { usage }, hasKept, changed, signal) {
  const { models, caps } = await call("swarm_settings", {}, signal).catch(() => ({
    models: null,
    caps: null,
  }));
  /** @param {boolean} isWithout */
  const choose = (isWithout) => {
    withoutModel[isWithout ? "add" : "delete"](binary);
    changed();
  };
  const cap = caps?.cost_usd ? ` It spends at most ${dollars(caps.cost_usd)}.` : "";
  const note = `The program's code is sent to ${models?.specialist}. It can take minutes, and the report is kept.${cap}`;
  const consult = () =>
    ask({ title: "Have a model read it?", note, action: "Start" }, async () => {
      await call("triage_with_model", { binary });
      choose(false);
    });
  const cost = usage.cost_usd === null ? "" : ` and ${dollars(usage.cost_usd)}`;
  const isModels = usage.turns > 0;
  if (!hasKept && !models?.specialist) return null;
  return h(
    "div",
    "heading provenance",
    h(
      "p",
      "note grow",
      isModels
        ? `A model added to this report, for ${count(usage.total_tokens)} tokens${cost}. It has the names of that time.`
        : "This report was made without a model.",
    ),
    hasKept && button(isModels ? "Show it without" : "Show the model's", () => choose(isModels)),
    models?.specialist && button(hasKept ? "Ask again" : "Have a model read it", consult),
  );
}

/** A file that is no program can still hold code. @param {Subject} subject */
function rawOffer({ id: binary, plain }) {
  const fields = [
    { name: "arch", label: "The processor", placeholder: "x86_64, arm, aarch64, mips" },
    { name: "base", label: "The address that it is loaded at", placeholder: "0x0" },
  ];
  const open = () =>
    ask({ title: "Open it as raw code", fields, action: "Open" }, async ({ arch, base }) => {
      const { id } = await call("open_binary", { binary, arch, base: base || undefined, layout: "raw" });
      go(link([id, "code"]));
    });
  const why = h("p", "note grow", `It does not open as a program: ${plain?.why}.`);
  return plain?.format !== "zip" && h("div", "heading", why, button("Open it as raw code", open));
}

/** @type {ViewMaker} */
export function overview(subject, signal) {
  const { id, program, plain } = subject;
  const [report, side] = [h("div", "stack"), h("div", "stack", identity(subject))];
  const isLarge = (program?.size ?? plain?.size ?? 0) > MAX_UNASKED;
  const offer = () =>
    h(
      "section",
      "card",
      empty(
        "No report yet",
        "The triage of a file this large can take minutes.",
        button("Start the triage", () => show(true), "primary"),
      ),
    );
  /** @param {boolean} isAsked @param {boolean} [isRefresh] @returns {Promise<void>} */
  const show = (isAsked, isRefresh) =>
    load(report, signal, isRefresh ? null : "Examining what it does", async (signal) => {
      const { report: known, hasKept } = await knownReport(id, signal);
      if (!known && isLarge && !isAsked) return offer();
      const result = known ?? (await triage(id, signal));
      const source = await provenance(id, result, hasKept, () => show(true), signal);
      signal.throwIfAborted();
      fill(side, identity(subject, result.sample), details(subject, result));
      return [source, findings(subject, result)];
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
          : `${plain?.format === "unknown" ? "A file" : `A ${plain?.format} file`}, ${bytes(plain?.size ?? 0)}`,
      ),
    ),
    program && [
      figure("functions", program.function_count),
      figure("strings", program.string_count),
      figure("imports", program.import_count),
      figure("exports", program.export_count),
    ],
  );
  const refresh = coalesced(() => show(false, true), REFRESH_MS);
  return {
    element: h(
      "div",
      "sheet",
      h("div", "broad", heading, plain && rawOffer(subject), h("div", "report", report, side)),
    ),
    show: () => show(false),
    hear: (news) => news.event === "change" && refresh(),
  };
}
