// Colours code, marks quotes and links addresses.

import { h } from "./dom.js";
import { link } from "./route.js";

const KEYWORDS =
  "if|else|for|while|do|switch|case|default|break|continue|goto|return|sizeof|new|throw|try|catch|finally|" +
  "static|public|private|protected|const|extern|this|true|false|null|NULL";
const TYPES =
  "void|char|short|int|long|float|double|bool|boolean|byte|string|object|unsigned|signed|struct|union|enum|FILE|\\w+_t";
const KINDS = ["remark", "string", "number", "keyword", "type"];
const TOKEN = new RegExp(
  String.raw`(//.*|/\*.*?\*/)|(L?"(?:\\.|[^"\\])*"|'(?:\\\w+|\\.|[^'\\])')|\b(0x[\da-f]+|\d[\d.]*)[ULf]*\b|\b(${KEYWORDS})\b|\b(${TYPES})\b`,
  "g",
);

/**
 * @param {string} text @param {RegExp} pattern @param {(match: RegExpExecArray) => Child} make
 * @returns {Child[]}
 */
export function replaced(text, pattern, make) {
  let done = 0;
  const pieces = [...text.matchAll(pattern)].flatMap((match) => {
    const before = text.slice(done, match.index);
    done = match.index + match[0].length;
    return [before, make(match)];
  });
  return [...pieces, text.slice(done)];
}

/** @param {string} text */
export function coloured(text) {
  return replaced(text, TOKEN, (match) => h("span", KINDS[match.slice(1).findIndex(Boolean)], match[0]));
}

/**
 * Short numbers are seldom addresses.
 * @param {string} binary @param {string} text
 */
export function linked(binary, text) {
  return replaced(text, /\b(?:0x|sub_)([\da-f]{4,16})\b/g, (match) =>
    h("a", { href: link([binary, "code", `0x${match[1]}`]) }, match[0]),
  );
}

/**
 * @param {string} text @param {string} quote @param {(text: string) => Child} rest
 * @returns {Child[]}
 */
export function marked(text, quote, rest) {
  if (!quote) return [rest(text)];
  return text.split(quote).map((piece, index) => [index > 0 && h("mark", "", rest(quote)), rest(piece)]);
}

/**
 * A name for a narrow list. Its scope gives way first, since its end is what tells it from its neighbours.
 * @param {string} name @param {string} [kind]
 */
export function qualified(name, kind = "") {
  const [, scope, own] = name.match(/^(.*(?:::|\.))(.+)$/s) ?? ["", "", name];
  return h(
    "code",
    { class: `grow qualified ${kind}`, title: name.slice(0, 1000) },
    scope && h("span", "scope", h("bdo", { dir: "ltr" }, scope)),
    h("span", "", own),
  );
}
