// Shows boxes joined by arrows, with panning, zooming, a fit to the window and an overview.

import { button, h, kbd, svg } from "../../lib/dom.js";
import { layOut } from "./layout.js";

const RADIUS = 5;
const [LEAST, MOST] = [0.002, 1.6];
/** Below this, text cannot be read, and is not drawn. */
const LEGIBLE = 0.3;
const OVERVIEW = 170;

/** @typedef {{element: HTMLElement, width: number, height: number}} Box */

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

/** How wide so many characters are in a box. @param {number} characters */
export function textWidth(characters) {
  const context = /** @type {CanvasRenderingContext2D} */ (h("canvas").getContext("2d"));
  context.font = `12px ${getComputedStyle(document.body).getPropertyValue("--mono")}`;
  return context.measureText("0").width * characters;
}

export class Graph {
  /** The next graph is shown as the last was, if that could be read. */
  static #lastScale = 1;
  #scale = Graph.#lastScale;
  #canvas = h("div", "canvas");
  #extent = h("div", "extent", this.#canvas);
  #pane;
  #window = h("div", "window");
  #size;
  /** How much smaller the overview is, across and down. */
  #shares;

  /**
   * @param {string} label @param {Box[]} boxes the first is the entry
   * @param {{from: number, to: number, kind: string}[]} arcs @param {Child} [tools]
   */
  static async make(label, boxes, arcs, tools) {
    return new Graph(label, boxes, arcs, await layOut(boxes, arcs), tools);
  }

  /**
   * @param {string} label @param {Box[]} boxes @param {{kind: string}[]} arcs
   * @param {Awaited<ReturnType<typeof layOut>>} layout @param {Child} tools
   */
  constructor(label, boxes, arcs, { corners, paths, width, height }, tools) {
    for (const [index, box] of boxes.entries()) {
      const [left, top] = corners[index];
      for (const [name, value] of Object.entries({ left, top, width: box.width, height: box.height }))
        box.element.style.setProperty(name, `${value}px`);
    }
    const arrows = arcs.map(({ kind }, index) => {
      const [x, y] = paths[index].at(-1) ?? [];
      return svg(
        "g",
        { class: kind },
        svg("path", { d: rounded(paths[index]) }),
        svg("path", { class: "head", d: `M${x} ${y}l-4 -7h8z` }),
      );
    });
    this.#canvas.append(
      svg("svg", { width, height, "aria-hidden": "true" }, arrows),
      ...boxes.map((it) => it.element),
    );
    this.#size = [width, height];
    const share = OVERVIEW / Math.max(width, height);
    this.#shares = this.#size.map((it) => Math.max(share, OVERVIEW / 4 / it));
    this.#pane = h(
      "div",
      { class: "pane graph", tabindex: 0, role: "region", "aria-label": label },
      this.#extent,
    );
    const buttons = h(
      "div",
      "graph-tools",
      tools,
      button("−", () => this.zoom(0.8)),
      button("+", () => this.zoom(1.25)),
      button(["Fit", kbd("F")], () => this.fit()),
    );
    this.element = h("div", "viewer", this.#pane, buttons, this.#overview(boxes, corners));
    this.#resize();
    this.#steer();
  }

  /** @param {Box[]} boxes @param {number[][]} corners */
  #overview(boxes, corners) {
    const [across, down] = this.#shares;
    const outlines = boxes.map(({ width, height }, index) => {
      const [w, t] = [Math.max(1, width * across), Math.max(1, height * down)];
      return `M${corners[index][0] * across} ${corners[index][1] * down}h${w}v${t}h${-w}z`;
    });
    const [width, height] = [this.#size[0] * across, this.#size[1] * down];
    const picture = svg("svg", { width, height }, svg("path", { d: outlines.join("") }));
    const element = h(
      "div",
      { class: "overview", role: "img", "aria-label": "Overview" },
      picture,
      this.#window,
    );
    const aim = (/** @type {PointerEvent} */ event) => {
      const { left, top } = element.getBoundingClientRect();
      if (event.type === "pointerdown") element.setPointerCapture(event.pointerId);
      if (element.hasPointerCapture(event.pointerId))
        this.#centre((event.clientX - left) / across, (event.clientY - top) / down);
    };
    element.addEventListener("pointerdown", aim);
    element.addEventListener("pointermove", aim);
    return element;
  }

  #resize() {
    const [width, height] = this.#size.map((it) => `${it * this.#scale}px`);
    Object.assign(this.#extent.style, { width, height });
    this.#canvas.style.scale = `${this.#scale}`;
    this.#canvas.classList.toggle("far", this.#scale < LEGIBLE);
    if (this.#scale >= 2 * LEGIBLE) Graph.#lastScale = this.#scale;
  }

  /** The part of the graph that is in sight. */
  get #seen() {
    const [own, whole] = [this.#pane, this.#extent].map((it) => it.getBoundingClientRect());
    const [x, y, width, height] = [
      own.x - whole.x,
      own.y - whole.y,
      this.#pane.clientWidth,
      this.#pane.clientHeight,
    ];
    return new DOMRect(...[x, y, width, height].map((it) => it / this.#scale));
  }

  #showWindow() {
    const [{ x, y, width, height }, [across, down]] = [this.#seen, this.#shares];
    const isWhole = width >= this.#size[0] && height >= this.#size[1];
    this.#window.parentElement?.toggleAttribute("hidden", isWhole);
    const sides = { left: x * across, top: y * down, width: width * across, height: height * down };
    for (const [name, value] of Object.entries(sides)) this.#window.style.setProperty(name, `${value}px`);
  }

  /** @param {number} x @param {number} y */
  #centre(x, y) {
    this.#pane.scrollTo(
      x * this.#scale - this.#pane.clientWidth / 2,
      y * this.#scale - this.#pane.clientHeight / 2,
    );
    this.#showWindow();
  }

  /** @param {number} factor */
  zoom(factor) {
    const { x, y, width, height } = this.#seen;
    this.#scale = Math.max(LEAST, Math.min(MOST, this.#scale * factor));
    this.#resize();
    this.#centre(x + width / 2, y + height / 2);
  }

  /** Shows all of it or, if that is shown, the selection at full size. */
  fit() {
    const { offsetWidth, offsetHeight } = this.#pane;
    const whole = Math.min(1, (offsetWidth - 2) / this.#size[0], (offsetHeight - 2) / this.#size[1]);
    const isWhole = Math.abs(this.#scale / whole - 1) < 0.01;
    this.zoom((isWhole ? 1 : whole) / this.#scale);
    if (isWhole) this.#pane.querySelector(".selected")?.scrollIntoView({ block: "center", inline: "center" });
  }

  #steer() {
    const pane = this.#pane;
    const isOn = (/** @type {Event} */ event, /** @type {string} */ selector) =>
      event.target instanceof Element ? event.target.closest(selector) : null;
    pane.addEventListener("pointerdown", (event) => {
      if (isOn(event, ".extent") && !isOn(event, ".block")) pane.setPointerCapture(event.pointerId);
    });
    pane.addEventListener(
      "pointermove",
      (event) => pane.hasPointerCapture(event.pointerId) && pane.scrollBy(-event.movementX, -event.movementY),
    );
    pane.addEventListener("click", (event) => {
      const block = isOn(event, ".far .block");
      if (block) this.zoom(1 / this.#scale);
      block?.scrollIntoView({ block: "center", inline: "center" });
    });
    /** @param {WheelEvent} event */
    const wheel = (event) => {
      if (!event.ctrlKey) return;
      event.preventDefault();
      this.zoom(event.deltaY < 0 ? 1.1 : 1 / 1.1);
    };
    pane.addEventListener("wheel", wheel, { passive: false });
    pane.addEventListener("scroll", () => this.#showWindow());
    new ResizeObserver(() => this.#showWindow()).observe(pane);
  }
}
