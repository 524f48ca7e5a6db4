// Draws lines of C and instructions. A name carries what it stands for in its `data-` attributes.

import { h } from "../../lib/dom.js";
import { lazyLine } from "../../lib/lazy.js";
import { codeLink, link } from "../../lib/route.js";
import { coloured, replaced } from "../../lib/text.js";

/** A string, a managed name or a number. */
const OPERAND = /"(?:\\.|[^"\\])*"|[A-Za-z_$][\w$]*(?:\.[\w$]+)+|\b(?:0x[\da-fA-F]+|\d+)\b/g;
const HANDLING = ["try", "catch", "__try", "__except"];

/** @param {string} binary @param {Part} part @param {string} [kind] */
export function name(binary, { text, address, variable, type, member, is_type }, kind = "") {
  if (variable)
    return h(
      "span",
      { class: "name variable", "data-variable": variable, "data-type": type, title: type },
      text,
    );
  if (member) return h("span", { class: "name field", "data-member": member, title: member }, text);
  const common = { tabindex: -1, draggable: "false" };
  if (is_type)
    return h(
      "a",
      { ...common, class: "name type", href: link([binary, "types", text]), "data-record": text },
      text,
    );
  const own = /^L?"/.test(text) ? "string" : HANDLING.includes(text) ? "keyword" : kind;
  // Packages and namespaces would fill the line, so they show only under the pointer.
  const short = text.replace(/^(?:[\w$]+\.)+(?=[\w$]+\.[\w$]+$)/, "");
  const [href, title] = [
    codeLink(binary, address ?? ""),
    own === "keyword" ? "The handler" : short !== text && text,
  ];
  return h("a", { ...common, class: `name ${own}`, href, title, "data-address": address }, short);
}

/** @param {string} binary @param {Listing} listing */
export function sourceLines(binary, { lines, warning_lines }) {
  const warnings = new Set(warning_lines);
  return lines.map((parts, number) =>
    lazyLine({ class: warnings.has(number) ? "line doubt" : "line", "data-line": number }, () => {
      const code = h(
        "code",
        "",
        parts.map((it) =>
          it.address || it.variable || it.member || it.is_type ? name(binary, it) : coloured(it.text),
        ),
      );
      // A line that is too long goes on below its own start.
      code.style.setProperty("--indent", `${(parts[0]?.text.match(/^ */)?.[0].length ?? 0) + 4}ch`);
      return [h("span", "gutter", number + 1), code];
    }),
  );
}

/** @param {string} binary @param {Instruction} it @param {Set<string>} own the function's addresses */
function instruction(binary, it, own) {
  const [, mnemonic, operands] = it.text.match(/^(\S*)\s*(.*)$/s) ?? [];
  const left = new Set(it.mentions);
  const rest = replaced(operands, OPERAND, ([text]) => {
    const address = text.startsWith("0x") ? `0x${BigInt(text).toString(16)}` : "";
    const mention = it.mentions.find((other) =>
      other.text[0] === '"'
        ? text.startsWith(other.text.replace(/…"$/, ""))
        : other.address === address || other.text === text,
    );
    if (mention) left.delete(mention);
    if (text[0] === '"') return mention ? name(binary, { ...mention, text }) : h("span", "string", text);
    if (mention) return name(binary, mention);
    if (own.has(address)) return name(binary, { text, address }, "label");
    return /^\d/.test(text) ? h("span", "number", text) : text;
  });
  const code = h(
    "code",
    "",
    h("span", "mnemonic", mnemonic),
    " ",
    rest,
    [...left].map((mention) => ["  ", name(binary, mention)]),
    it.comment && h("span", "remark", `  ; ${it.comment}`),
  );
  return [h("span", { class: "gutter", title: it.bytes }, it.address.slice(2)), code];
}

/**
 * About how many characters an instruction's line has, without making it.
 * @param {Instruction} it
 */
export function widthOf({ text, mentions, comment }) {
  const added = (/** @type {Part} */ { text: name, address }) =>
    name.length + (name[0] !== '"' && address && text.includes(address) ? -address.length : 2);
  const padding = Math.max(0, 5 - text.search(/\s|$/));
  return mentions.reduce(
    (sum, it) => sum + added(it),
    text.length + padding + (comment ? comment.length + 4 : 0),
  );
}

/**
 * Instructions of one line of C share a band.
 * @param {string} binary @param {Listing} listing
 */
export function instructionLines(binary, { instructions }) {
  const own = new Set(instructions.map((it) => it.address));
  return instructions.map((it, index) => {
    const isFirst = index > 0 && it.line !== instructions[index - 1].line;
    const attributes = {
      class: isFirst ? "line first" : "line",
      "data-at": it.address,
      "data-line": it.line,
      "data-also": it.other_lines?.join(" "),
    };
    return lazyLine(attributes, () => instruction(binary, it, own));
  });
}

/**
 * Puts links to where a call through a pointer can lead after its instruction, and after its lines of C.
 * @param {HTMLElement} stage @param {string} binary @param {Listing} listing @param {Reference[]} references from the function
 */
export function showCallTargets(stage, binary, listing, references) {
  const SHOWN = 6;
  const calls = Map.groupBy(
    references.filter((it) => it.kind === "call"),
    (it) => it.from,
  );
  for (const old of stage.querySelectorAll(".targets")) old.remove();
  for (const { address, mentions, line, other_lines = [] } of listing.instructions) {
    const targets = calls.get(address)?.filter((it) => it.possible || mentions.length === 0) ?? [];
    if (targets.length === 0) continue;
    const lines = [line, ...other_lines].filter(
      (number) => !targets.every((it) => listing.lines[number ?? -1]?.some((part) => part.address === it.to)),
    );
    const selectors = [
      `.assembly [data-at="${address}"]`,
      ...lines.map((it) => `.source [data-line="${it}"]`),
    ];
    for (const element of stage.querySelectorAll(selectors.join())) {
      const links = targets
        .slice(0, SHOWN)
        .map((it, index) => [index > 0 && ", ", name(binary, { text: it.to_name, address: it.to })]);
      const lead = targets.every((it) => it.possible) ? "perhaps calls " : "calls ";
      element.append(
        h("small", "targets", lead, links, targets.length > SHOWN && ` and ${targets.length - SHOWN} more`),
      );
    }
  }
}
