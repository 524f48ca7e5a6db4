// Two texts side by side.

import { button, h } from "./dom.js";
import { plural } from "./format.js";
import { coloured } from "./text.js";

/** Past this many pairs of lines, all that differs counts as one change. */
const MAX_CELLS = 4_000_000;
/** Of a long stretch that is the same, so many lines are shown at each end. */
const CONTEXT = 8;

/**
 * The lines of both, each after a space, a minus or a plus, as in a unified diff.
 * @param {string[]} old @param {string[]} now
 */
export function compared(old, now) {
  let [head, tail] = [0, 0];
  const most = Math.min(old.length, now.length);
  while (head < most && old[head] === now[head]) head++;
  while (head + tail < most && old.at(-1 - tail) === now.at(-1 - tail)) tail++;
  const [a, b] = [old.slice(head, old.length - tail), now.slice(head, now.length - tail)];
  const isSmall = a.length * b.length <= MAX_CELLS;
  const common = isSmall ? Array.from({ length: a.length + 1 }, () => new Uint32Array(b.length + 1)) : [];
  for (let i = common.length - 2; i >= 0; i--) {
    for (let j = b.length - 1; j >= 0; j--) {
      common[i][j] = a[i] === b[j] ? common[i + 1][j + 1] + 1 : Math.max(common[i + 1][j], common[i][j + 1]);
    }
  }
  const lines = old.slice(0, head).map((it) => ` ${it}`);
  for (let [i, j] = [0, 0]; i < a.length || j < b.length; ) {
    if (isSmall && a[i] === b[j]) {
      lines.push(` ${a[i++]}`);
      j++;
    } else if (j === b.length || (i < a.length && (!isSmall || common[i + 1][j] >= common[i][j + 1])))
      lines.push(`-${a[i++]}`);
    else lines.push(`+${b[j++]}`);
  }
  return lines.concat(old.slice(old.length - tail).map((it) => ` ${it}`));
}

/** @param {string[]} lines as `compared` gives them @param {Child[]} titles */
export function sideBySide(lines, titles) {
  /** @type {HTMLElement[]} */
  const cells = [];
  /** @type {string[][]} */
  let changed = [[], []];
  const numbers = [0, 0];
  /** @param {number} number @param {string} kind @param {Child} code */
  const cell = (number, kind, code) =>
    h("div", `cell ${kind}`, h("span", "gutter", number), h("code", "", code));
  const flush = () => {
    for (let row = 0; row < Math.max(changed[0].length, changed[1].length); row++) {
      for (const [side, kind] of ["removed", "added"].entries()) {
        const own = changed[side][row];
        cells.push(
          own === undefined
            ? h("div", "cell gap")
            : cell(++numbers[side], kind, stressed(own, changed[1 - side][row])),
        );
      }
    }
    changed = [[], []];
  };
  /** @param {string[]} stretch @param {number[]} before the numbers of the lines before it */
  const same = (stretch, before) =>
    stretch.flatMap((line, index) =>
      before.map((it) => cell(it + index + 1, "same", coloured(line.slice(1)))),
    );
  /** @param {string[]} stretch */
  const keep = (stretch) => {
    const from = (/** @type {number} */ start) => numbers.map((it) => it + start);
    const [end, hidden] = [stretch.length - CONTEXT, from(CONTEXT)];
    const unfold = () => fold.replaceWith(h("div", "unfolded", same(stretch.slice(CONTEXT, end), hidden)));
    const fold = button(`Show ${plural(end - CONTEXT, "line")} that are the same`, unfold, "wide");
    if (stretch.length <= 4 * CONTEXT) cells.push(...same(stretch, from(0)));
    else
      cells.push(...same(stretch.slice(0, CONTEXT), from(0)), fold, ...same(stretch.slice(end), from(end)));
    [numbers[0], numbers[1]] = from(stretch.length);
  };
  for (let index = 0; index < lines.length; ) {
    const start = index;
    while (lines[index]?.[0] === " ") index++;
    keep(lines.slice(start, index));
    for (; index < lines.length && lines[index][0] !== " "; index++)
      changed[Number(lines[index][0] === "+")].push(lines[index].slice(1));
    flush();
  }
  return h(
    "div",
    "versions",
    titles.map((it) => h("div", "title", it)),
    cells,
  );
}

/**
 * Marks the words in which a line differs from its counterpart, if those are few.
 * @param {string} line @param {string | undefined} other
 */
function stressed(line, other = "") {
  const words = (/** @type {string} */ text) => text.match(/"(?:\\.|[^"\\])*"|\/\/.*|\w+|\s+|./g) ?? [];
  const own = compared(words(line), words(other)).filter((it) => it[0] !== "+");
  if (own.filter((it) => it[0] === "-").length * 3 > own.length) return coloured(line);
  return own.map((it) => (it[0] === "-" ? h("b", "", coloured(it.slice(1))) : coloured(it.slice(1))));
}
