// Draws lines of C, instructions and data. A name carries what it stands for in its `data-` attributes.

import { h } from "../../lib/dom.js";
import { codeLink } from "../../lib/route.js";
import { coloured, replaced } from "../../lib/text.js";

/** A string, a managed name or a number. */
const OPERAND = /"(?:\\.|[^"\\])*"|[A-Za-z_$][\w$]*(?:\.[\w$]+)+|\b(?:0x[\da-fA-F]+|\d+)\b/g;

/** @param {string} binary @param {Part} part @param {string} [kind] */
export function name(binary, { text, address, variable, type }, kind = "") {
  if (variable)
    return h(
      "span",
      { class: "name variable", "data-variable": variable, "data-type": type, title: type },
      text,
    );
  // Packages and namespaces would fill the line, so they show only under the pointer.
  const short = text.replace(/^(?:[\w$]+\.)+(?=[\w$]+\.[\w$]+$)/, "");
  const [href, title] = [codeLink(binary, address ?? ""), short !== text && text];
  return h(
    "a",
    { class: `name ${kind}`, href, title, "data-address": address, tabindex: -1, draggable: "false" },
    short,
  );
}

/** @param {string} binary @param {Listing} listing */
export function sourceLines(binary, { lines }) {
  return lines.map((parts, number) => {
    const code = h(
      "code",
      "",
      parts.map((it) => (it.address || it.variable ? name(binary, it) : coloured(it.text))),
    );
    // A line that is too long goes on below its own start.
    code.style.setProperty("--indent", `${(parts[0]?.text.match(/^ */)?.[0].length ?? 0) + 4}ch`);
    return h("div", { class: "line", "data-line": number }, h("span", "gutter", number + 1), code);
  });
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
    if (text[0] === '"')
      return mention ? name(binary, { ...mention, text }, "string") : h("span", "string", text);
    if (mention) return name(binary, mention);
    if (own.has(address)) return name(binary, { text, address }, "label");
    return /^\d/.test(text) ? h("span", "number", text) : text;
  });
  const notes = [...left].map((mention) => [
    "  ",
    name(binary, mention, mention.text[0] === '"' ? "string" : ""),
  ]);
  const code = h(
    "code",
    "",
    h("span", "mnemonic", mnemonic),
    " ",
    rest,
    notes,
    it.comment && h("span", "remark", `  ; ${it.comment}`),
  );
  return h(
    "div",
    { class: "line", "data-at": it.address, "data-line": it.line },
    h("span", { class: "gutter", title: it.bytes }, it.address.slice(2)),
    code,
  );
}

/**
 * Instructions of one line of C share a band.
 * @param {string} binary @param {Listing} listing
 */
export function instructionLines(binary, { instructions }) {
  const own = new Set(instructions.map((it) => it.address));
  return instructions.map((it, index) => {
    const line = instruction(binary, it, own);
    line.classList.toggle("first", index > 0 && it.line !== instructions[index - 1].line);
    return line;
  });
}

/** @param {string} start @param {string} hex */
export function dataLines(start, hex) {
  return (hex.match(/.{1,32}/g) ?? []).map((row, index) => {
    const [pairs, address] = [row.match(/../g) ?? [], (BigInt(start) + BigInt(index * 16)).toString(16)];
    const text = pairs
      .map((it) => String.fromCharCode(Number.parseInt(it, 16)).replace(/[^ -~]/, "·"))
      .join("");
    return h(
      "div",
      { class: "line", "data-at": `0x${address}` },
      h("span", "gutter", address),
      h("code", "", pairs.join(" ").padEnd(50), h("span", "string", text)),
    );
  });
}
