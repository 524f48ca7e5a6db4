// Draws lines of C, instructions and data. A name carries what it stands for in its `data-` attributes.

import { h } from "../../lib/dom.js";
import { codeLink } from "../../lib/route.js";
import { coloured, replaced } from "../../lib/text.js";

/** @param {string} binary @param {Part} part @param {string} [kind] */
export function name(binary, { text, address, variable, type }, kind = "") {
  if (variable)
    return h(
      "span",
      { class: "name variable", "data-variable": variable, "data-type": type, title: type },
      text,
    );
  const href = codeLink(binary, address ?? "");
  return h(
    "a",
    { class: `name ${kind}`, href, "data-address": address, tabindex: -1, draggable: "false" },
    text,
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
  const rest = replaced(operands, /"(?:\\.|[^"\\])*"|\b(?:0x[\da-f]+|\d+)\b/gi, ([text]) => {
    if (text[0] === '"') return h("span", "string", text);
    const address = `0x${BigInt(text).toString(16)}`;
    const mention =
      text.startsWith("0x") &&
      it.mentions.find((other) => other.address === address && other.text[0] !== '"');
    if (mention) left.delete(mention);
    if (mention) return name(binary, mention);
    return text.startsWith("0x") && own.has(address)
      ? name(binary, { text, address }, "label")
      : h("span", "number", text);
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
      "line",
      h("span", "gutter", address),
      h("code", "", pairs.join(" ").padEnd(50), h("span", "string", text)),
    );
  });
}
