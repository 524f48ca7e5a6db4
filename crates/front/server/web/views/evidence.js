// A finding beside the call that it cites. The call is made again, so what shows is no copy of the claim.

import { call } from "../lib/api.js";
import { badge, entry, facts, fill, h } from "../lib/dom.js";
import { go, link } from "../lib/route.js";
import { empty, load } from "../lib/states.js";
import { coloured, linked, marked } from "../lib/text.js";
import { binaryOf, reportOn } from "./reports.js";

/**
 * A result as a table or a list of fields, with the quote marked wherever `verify` would accept it.
 * @param {unknown} value @param {string} binary @param {string} quote
 * @returns {Child}
 */
function drawn(value, binary, quote, field = "") {
  const inner = (/** @type {unknown} */ it, name = field) => drawn(it, binary, quote, name);
  const isPlace = /^(address|function|from|to)/.test(field);
  if (typeof value === "string")
    return marked(value, quote, (it) =>
      value.includes("\n") ? coloured(it) : isPlace ? linked(binary, it) : it,
    );
  if (value === null || typeof value !== "object")
    return `${value}` === quote ? h("mark", "", quote) : `${value ?? ""}`;
  if (!Array.isArray(value)) {
    const fields = Object.entries(value).filter(([, it]) => it !== null && it?.length !== 0);
    const isWide = (/** @type {unknown} */ it) => Array.isArray(it) || String(it).includes("\n");
    return h(
      "dl",
      "fields",
      fields.map(([name, it]) => [h("dt", "", name), h("dd", isWide(it) ? "whole" : "", inner(it, name))]),
    );
  }
  if (value.some((it) => it === null || typeof it !== "object"))
    return value.map((it) => h("div", "", inner(it)));
  const names = [...new Set(value.flatMap((it) => Object.keys(it).filter((name) => it[name] !== null)))];
  const rows = value.map((it) =>
    h(
      "tr",
      "",
      names.map((name) => h("td", "", inner(it[name], name))),
    ),
  );
  return h(
    "table",
    "",
    h(
      "thead",
      "",
      h(
        "tr",
        "",
        names.map((it) => h("th", "", it)),
      ),
    ),
    h("tbody", "", rows),
  );
}

/**
 * @param {{id: string, tool: string, arguments: unknown}} cited @param {Child} result
 * @param {[string, string]} verdicts what to say if the quote is there, and if it is not
 */
export function citedCall(cited, result, verdicts) {
  const body = h("div", "result", result);
  const mark = body.querySelector("mark");
  requestAnimationFrame(() => mark?.scrollIntoView({ block: "center" }));
  const title = h(
    "h2",
    "",
    badge("info", cited.id),
    h("code", "", cited.tool),
    h("span", "grow"),
    badge(mark ? "finished" : "failed", verdicts[mark ? 0 : 1]),
  );
  return h("section", "card cited", title, h("code", "arguments", JSON.stringify(cited.arguments)), body);
}

/** @param {Subject} subject @param {Triage} report @param {Finding} finding @param {number} number */
function claim(subject, report, finding, number) {
  const binary = binaryOf(subject, finding.artifact);
  const named = (/** @type {string} */ name) =>
    h("a", { href: link([binary, "code", name]) }, h("code", "", name));
  const technique = (/** @type {string} */ id) =>
    h("div", "", `${id} ${report.attack.find((it) => it.id === id)?.name ?? ""}`);
  const citations = finding.evidence.map((it, index) =>
    entry(
      link([subject.id, "evidence", finding.id, `${index}`]),
      index === number,
      badge("info", it.call),
      h("code", "", it.quote),
    ),
  );
  const place = report.findings.indexOf(finding);
  const step = (/** @type {string} */ label, /** @type {Finding | undefined} */ to) =>
    to && h("a", { href: link([subject.id, "evidence", to.id]) }, label);
  return [
    h(
      "div",
      "steps",
      h("a", { href: link([subject.id]) }, "← Report"),
      h("span", "grow"),
      step("Previous", report.findings[place - 1]),
      step("Next", report.findings[place + 1]),
    ),
    h("div", "", badge(finding.severity)),
    h("h1", "", finding.claim),
    facts([
      ["Value", !finding.claim.includes(finding.value) && h("code", "", finding.value)],
      ["Found by", finding.author?.replace(/^model:/, "the model ")],
      ["File", report.recovered.find((it) => it.sha256 === finding.artifact)?.file_name],
      ["Function", finding.function && named(finding.function)],
      ["Reached from", finding.callers?.map((it, index) => [index > 0 && " → ", named(it)])],
      ["Confidence", finding.confidence],
      ["ATT&CK", finding.attack.length > 0 && finding.attack.map(technique)],
    ]),
    finding.address &&
      h(
        "a",
        { class: "button primary", href: link([binary, "code", finding.address]) },
        `Show the code at ${finding.address}`,
      ),
    h("h3", "", "It cites"),
    h("div", "citations", citations),
  ];
}

/** @type {ViewMaker} */
export function evidence(subject, signal) {
  const [side, proof] = [h("aside", "claim"), h("div", "detail")];
  /** @param {Route} route */
  const show = ({ parts }) =>
    load(proof, signal, "Making the call again", async (signal) => {
      const [report, number] = [await reportOn(subject.id, signal), Number(parts[1] ?? 0)];
      const finding = report.findings.find((it) => it.id === parts[0]);
      const citation = finding?.evidence[number];
      const cited = report.calls.find((it) => it.id === citation?.call);
      side.hidden = !finding || !citation || !cited;
      if (!finding || !citation || !cited)
        return empty(
          "The report has no such finding",
          h("a", { href: link([subject.id]) }, "Back to the report"),
        );
      fill(side, claim(subject, report, finding, number));
      const binary = binaryOf(subject, cited.artifact);
      const result = await call(
        /** @type {keyof Results} */ (cited.tool),
        { ...cited.arguments, binary },
        signal,
      );
      return citedCall(cited, drawn(result, binary, citation.quote), [
        "Called again: the quote holds",
        "Called again: the quote is not there",
      ]);
    });
  return { element: h("div", "split", side, proof), show, keys: { Escape: () => go(link([subject.id])) } };
}
