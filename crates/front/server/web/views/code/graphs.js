// Makes a function's control-flow graph, and the graph of its callers and callees.

import { call } from "../../lib/api.js";
import { button, h } from "../../lib/dom.js";
import { count } from "../../lib/format.js";
import { completeInSight } from "../../lib/lazy.js";
import { go, link } from "../../lib/route.js";
import { empty } from "../../lib/states.js";
import { Graph, textWidth } from "./canvas.js";
import { instructionLines, name, widthOf } from "./lines.js";

const MAX_BLOCKS = 3000;
const MAX_FUNCTIONS = 150;
const MAX_DEPTH = 4;
const MAX_CHARACTERS = 64;
/** A box's measures in pixels, as the style has them. */
const [LINE, TITLE, PADDING] = [18, 31, 24];

/** @param {string} binary @param {Listing} listing @param {AbortSignal} signal */
export async function flowGraph(binary, listing, signal) {
  const flow = await call("graph", { binary, target: listing.function, kind: "flow" }, signal);
  if (flow.nodes.length === 0 || flow.nodes.length > MAX_BLOCKS)
    return empty(`${count(flow.nodes.length)} blocks cannot be drawn`, "Space goes back to the text.");
  const { instructions, function: entry } = listing;
  const nodes = flow.nodes.toSorted((a, b) => Number(b.address === entry) - Number(a.address === entry));
  const [lines, character] = [instructionLines(binary, listing), textWidth(1)];
  const firsts = new Map(instructions.map((it, index) => [it.address, index]));
  const boxes = nodes.map((node) => {
    const [first, start, after] = [
      firsts.get(node.address) ?? lines.length,
      BigInt(node.address),
      BigInt(node.end ?? 0),
    ];
    const isInside = (/** @type {Instruction | undefined} */ it) =>
      it && BigInt(it.address) >= start && BigInt(it.address) < after;
    const title = node.address === entry ? listing.name : node.address;
    let [end, widest] = [first, title.length];
    for (; isInside(instructions[end]); end++) widest = Math.max(widest, widthOf(instructions[end]));
    return {
      element: h("div", "block", h("div", "title", title), lines.slice(first, end)),
      width: Math.ceil(Math.min(widest, MAX_CHARACTERS) * character) + PADDING,
      height: TITLE + (end - first) * LINE,
    };
  });
  const numbers = new Map(nodes.map((it, index) => [it.address, index]));
  const edges = flow.edges.filter((it) => numbers.has(it.from) && numbers.has(it.to));
  const branching = new Set(edges.filter((it) => it.kind === "taken").map((it) => it.from));
  const arcs = edges.map(({ from, to, kind }) => ({
    from: numbers.get(from) ?? 0,
    to: numbers.get(to) ?? 0,
    kind: kind === "next" && branching.has(from) ? "untaken" : kind,
  }));
  const graph = await Graph.make("Control flow", boxes, arcs);
  completeInSight(boxes.map((it) => it.element));
  return graph;
}

/** @param {string} binary @param {Listing} listing @param {string | null} asked how many calls away to go @param {AbortSignal} signal */
export async function callGraph(binary, listing, asked, signal) {
  const [target, depth] = [
    listing.function ?? "",
    Math.max(1, Math.min(MAX_DEPTH, Math.trunc(Number(asked)) || 1)),
  ];
  const sides = await Promise.all(
    ["callers", "callees"].map((kind) =>
      call("graph", { binary, target, kind, depth, limit: MAX_FUNCTIONS }, signal),
    ),
  );
  const nodes = [...new Map(sides.flatMap((it) => it.nodes).map((it) => [it.address, it])).values()];
  const character = textWidth(1);
  const boxes = nodes.map(({ address, name: given }) => {
    const text = given ?? address;
    const line = h(
      "div",
      { class: "line", "data-at": address },
      h("code", { title: text }, name(binary, { text, address })),
    );
    return {
      element: h("div", address === target ? "block function own" : "block function", line),
      width: Math.ceil(Math.min(text.length, MAX_CHARACTERS / 2) * character) + PADDING,
      height: LINE + 12,
    };
  });
  const numbers = new Map(nodes.map((it, index) => [it.address, index]));
  const edges = new Map(sides.flatMap((it) => it.edges).map((it) => [`${it.from} ${it.to}`, it]));
  const arcs = [...edges.values()]
    .filter((it) => numbers.has(it.from) && numbers.has(it.to))
    .map(({ from, to, kind }) => ({ from: numbers.get(from) ?? 0, to: numbers.get(to) ?? 0, kind }));
  const deepen = (/** @type {number} */ to) => () => go(link([binary, "code", target], { calls: `${to}` }));
  return Graph.make("Call graph", boxes, arcs, [
    sides.some((it) => it.truncated) &&
      h("p", "warning", `Only the nearest ${MAX_FUNCTIONS} each way are shown.`),
    depth > 1 && button("Fewer levels", deepen(depth - 1)),
    depth < MAX_DEPTH && button("More levels", deepen(depth + 1)),
  ]);
}
