// Draws a function's control-flow graph.

import { h, svg } from "../../lib/dom.js";
import { count } from "../../lib/format.js";
import { empty } from "../../lib/states.js";
import { layOut } from "./layout.js";

const MAX_BLOCKS = 1500;
const RADIUS = 5;
let scale = 1;

/** @param {number[][]} points */
function rounded(points) {
  const steps = points.map(([x, y], index) => {
    const [before, after] = [points[index - 1], points[index + 1]];
    if (!before || !after) return `${before ? "L" : "M"}${x} ${y}`;
    const toward = (/** @type {number[]} */ [u, v]) => {
      const share = Math.min(0.5, RADIUS / (Math.hypot(u - x, v - y) || 1));
      return `${x + (u - x) * share} ${y + (v - y) * share}`;
    };
    return `L${toward(before)}Q${x} ${y} ${toward(after)}`;
  });
  return steps.join("");
}

/** @param {Element | null} pane @param {number} factor */
export function zoom(pane, factor) {
  const canvas = pane?.querySelector(".canvas");
  if (!pane || !(canvas instanceof HTMLElement)) return;
  const [old, middle] = [scale, [pane.clientWidth / 2, pane.clientHeight / 2]];
  const [x, y] = [pane.scrollLeft + middle[0], pane.scrollTop + middle[1]];
  scale = Math.max(0.1, Math.min(1.6, scale * factor));
  canvas.style.zoom = `${scale}`;
  pane.scrollTo((x * scale) / old - middle[0], (y * scale) / old - middle[1]);
}

/** @param {HTMLElement} pane */
function steer(pane) {
  pane.addEventListener("pointerdown", (event) => {
    if (event.target instanceof Element && event.target.closest(".canvas") && !event.target.closest(".block"))
      pane.setPointerCapture(event.pointerId);
  });
  pane.addEventListener(
    "pointermove",
    (event) => pane.hasPointerCapture(event.pointerId) && pane.scrollBy(-event.movementX, -event.movementY),
  );
  /** @param {WheelEvent} event */
  const wheel = (event) => {
    if (!event.ctrlKey) return;
    event.preventDefault();
    zoom(pane, event.deltaY < 0 ? 1.1 : 1 / 1.1);
  };
  pane.addEventListener("wheel", wheel, { passive: false });
}

/**
 * The pane must be on the page, since blocks are measured.
 * @param {HTMLElement} pane @param {Listing} listing @param {HTMLElement[]} lines one for each instruction @param {Flow} flow
 */
export function drawFlow(pane, listing, lines, flow) {
  if (flow.nodes.length === 0 || flow.nodes.length > MAX_BLOCKS) {
    pane.append(empty(`${count(flow.nodes.length)} blocks cannot be drawn`, "Space goes back to the text."));
    return;
  }
  const nodes = flow.nodes.toSorted(
    (a, b) => Number(b.address === listing.function) - Number(a.address === listing.function),
  );
  const firsts = new Map(listing.instructions.map((it, index) => [it.address, index]));
  const blocks = nodes.map((node) => {
    const first = firsts.get(node.address) ?? lines.length;
    let end = first;
    while (
      end < lines.length &&
      BigInt(listing.instructions[end].address) >= BigInt(node.address) &&
      BigInt(listing.instructions[end].address) < BigInt(node.end ?? node.address)
    )
      end++;
    return h(
      "div",
      "block",
      h("div", "title", node.address === listing.function ? listing.name : node.address),
      lines.slice(first, end),
    );
  });
  const canvas = h("div", "canvas", blocks);
  pane.append(canvas);
  const numbers = new Map(nodes.map((it, index) => [it.address, index]));
  const edges = flow.edges.filter((it) => numbers.has(it.from) && numbers.has(it.to));
  const { corners, paths, width, height } = layOut(
    blocks.map((it) => ({ width: it.offsetWidth, height: it.offsetHeight })),
    edges.map((it) => ({ from: numbers.get(it.from) ?? 0, to: numbers.get(it.to) ?? 0 })),
  );
  for (const [index, { style }] of blocks.entries())
    [style.left, style.top] = corners[index].map((it) => `${it}px`);
  const branching = new Set(edges.filter((it) => it.kind === "taken").map((it) => it.from));
  const arrows = edges.map((edge, index) => {
    const [x, y] = paths[index].at(-1) ?? [];
    const kind = edge.kind === "next" && branching.has(edge.from) ? "untaken" : edge.kind;
    return svg(
      "g",
      { class: kind },
      svg("path", { d: rounded(paths[index]) }),
      svg("path", { class: "head", d: `M${x} ${y}l-4 -7h8z` }),
    );
  });
  canvas.prepend(svg("svg", { width, height, "aria-hidden": "true" }, arrows));
  Object.assign(canvas.style, { width: `${width}px`, height: `${height}px`, zoom: `${scale}` });
  steer(pane);
}
