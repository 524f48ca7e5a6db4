// The selected line and name. Selecting in one pane lights up what belongs to it in the other.

import { complete } from "../../lib/lazy.js";

/** What a name can stand for. */
const MEANINGS = ["address", "variable", "member", "record"];

/** @param {Element | null | undefined} element @returns {HTMLElement | null} */
function html(element) {
  return element instanceof HTMLElement ? element : null;
}

export class Cursor {
  /** @type {HTMLElement | null} */
  line = null;
  /** @type {HTMLElement | null} */
  #name = null;
  /** @type {HTMLElement | null} */
  #pointed = null;
  /** Where the pointer rests, once the wheel has moved the text under it. @type {[number, number] | null} */
  #wheeledAt = null;
  #stage;
  #moved;

  /** @param {HTMLElement} stage @param {() => void} moved is called when a person moves it */
  constructor(stage, moved) {
    this.#stage = stage;
    this.#moved = moved;
    const under = (/** @type {Event} */ event, /** @type {string} */ selector) =>
      html(event.target instanceof Element ? event.target.closest(selector) : null);
    stage.addEventListener("mousemove", (event) => {
      // A page that changes under a resting pointer also sends this.
      if (event.movementX || event.movementY)
        [this.#pointed, this.#wheeledAt] = [under(event, ".name"), null];
    });
    const onwheel = (/** @type {WheelEvent} */ event) => {
      this.#wheeledAt = [event.clientX, event.clientY];
    };
    stage.addEventListener("wheel", onwheel, { passive: true });
    stage.addEventListener("mouseleave", () => {
      [this.#pointed, this.#wheeledAt] = [null, null];
    });
    stage.addEventListener("mousedown", (event) => {
      const line = under(event, ".line");
      if (line) this.#move(line, under(event, ".name"));
    });
    stage.addEventListener("focusin", (event) => {
      const pane = under(event, ".pane");
      if (pane?.matches(":focus-visible") && this.line && !pane.contains(this.line)) {
        this.#move(html(pane.querySelector(".related")) ?? html(pane.querySelector(".line")), null);
      }
    });
  }

  /** What a key acts on. */
  get name() {
    const pointed = this.#wheeledAt
      ? html(document.elementFromPoint(...this.#wheeledAt)?.closest(".name"))
      : this.#pointed;
    return [pointed, this.#name].find((it) => it?.isConnected) ?? null;
  }

  /** @param {string} selector */
  #all(selector) {
    return /** @type {HTMLElement[]} */ ([...this.#stage.querySelectorAll(selector)]);
  }

  /** @param {HTMLElement | null} line @param {HTMLElement | null} name @param {ScrollLogicalPosition | null} block */
  select(line, name, block) {
    for (const it of this.#all(".selected, .related, .twin"))
      it.classList.remove("selected", "related", "twin");
    [this.line, this.#name, this.#wheeledAt] = [line, name, null];
    if (!line) return;
    const { line: number = "none", also, at } = line.dataset;
    const copies = at ? (also?.split(" ") ?? []) : [];
    const selectors = [
      `.line[data-line="${number}"]`,
      ...(at ? copies.map((it) => `.source [data-line="${it}"]`) : [`.line[data-also~="${number}"]`]),
    ];
    const related = this.#all(selectors.join());
    const meaning = MEANINGS.find((it) => name?.dataset[it]);
    const twins = meaning
      ? this.#all(`.name[data-${meaning}="${CSS.escape(name?.dataset[meaning] ?? "")}"]`)
      : [];
    complete(line);
    for (const it of related) it.classList.add("related");
    for (const it of twins) it.classList.add("twin");
    for (const it of [line, name]) it?.classList.add("selected");
    if (!block) return;
    line.scrollIntoView({
      block,
      inline: block === "center" && line.closest(".graph") ? "center" : "nearest",
    });
    const across = related.filter((it) => it.closest(".pane") !== line.closest(".pane"));
    for (const it of [across.at(-1), across[0]]) it?.scrollIntoView({ block });
  }

  /** @param {HTMLElement | null} line @param {HTMLElement | null} name */
  #move(line, name) {
    this.#pointed = null;
    if (!line) return;
    this.select(line, name, "nearest");
    this.#moved();
  }

  /** @param {number} step */
  byLine(step) {
    const lines = [...(this.line?.closest(".pane") ?? this.#stage).querySelectorAll(".line")];
    const line = html(lines[this.line ? lines.indexOf(this.line) + step : 0]);
    if (line) complete(line);
    this.#move(line, html(line?.querySelector(".name")));
  }

  /** @param {number} step */
  byName(step) {
    const names = [...(this.line?.querySelectorAll(".name") ?? [])];
    this.#move(this.line, html(names[this.#name ? names.indexOf(this.#name) + step : 0]) ?? this.#name);
  }

  /** Returns what puts the selection and the scrolling back, once the panes have been drawn anew. */
  remember() {
    const { line: number, at } = this.line?.dataset ?? {};
    const index = [...(this.line?.querySelectorAll(".name") ?? [])].indexOf(this.#name ?? this.#stage);
    const anchor = this.#all(`[data-at][data-line="${Number(number)}"]`).at(-1);
    const address = at ?? anchor?.dataset.at;
    const position = this.line ? this.#all(".line").indexOf(this.line) : -1;
    const scrolled = this.#all(".pane").map((it) => [it.scrollLeft, it.scrollTop]);
    return () => {
      // A new comment moves the lines of C, but no instruction.
      const instruction = this.#all(`[data-at="${address}"]`).at(0);
      const moved =
        Number(number) + Number(instruction?.dataset.line ?? 0) - Number(anchor?.dataset.line ?? 0);
      const line = at
        ? instruction
        : number
          ? this.#all(`.source [data-line="${moved}"]`)[0]
          : this.#all(".line")[position];
      if (line) complete(line);
      for (const [place, pane] of this.#all(".pane").entries())
        pane.scrollTo(scrolled[place]?.[0] ?? 0, scrolled[place]?.[1] ?? 0);
      this.select(line ?? null, html(line?.querySelectorAll(".name")[index]), null);
    };
  }
}
