// A list of any length, of which only the rows in sight are fetched and drawn.

import { fill, h } from "./dom.js";
import { empty, failure, isAbort, loading } from "./states.js";

const ROW = 24;
const PAGE = 200;
const PAGES_KEPT = 20;
/** Browsers cap an element's height. A longer list moves by more than a row for each that is scrolled. */
const MAX_HEIGHT = 8_000_000;

/** @template T */
export class VirtualList {
  /** @type {Map<number, T[]>} */
  #pages = new Map();
  /** @type {((start: number, limit: number, signal: AbortSignal) => Promise<Page<T>>) | null} */
  #source = null;
  #control = new AbortController();
  #isFetching = false;
  /** Enter came before the first page did. */
  #opensFirst = false;
  #rows = h("div", "rows");
  #track = h("div", "track", this.#rows);
  #draw;
  #counted;
  /** Below zero until the first page has come. */
  total = -1;
  /** The row that the keyboard is on. */
  cursor = -1;

  /** @param {string} label @param {(item: T) => HTMLElement} draw @param {(total: number) => void} counted */
  constructor(label, draw, counted) {
    this.#draw = draw;
    this.#counted = counted;
    const onkeydown = (/** @type {KeyboardEvent} */ event) => this.press(event);
    this.element = h(
      "div",
      { class: "virtual", tabindex: 0, role: "group", "aria-label": label, onkeydown },
      this.#track,
    );
    this.element.addEventListener("scroll", () => this.render());
    new ResizeObserver(() => this.render()).observe(this.element);
  }

  /** @param {(start: number, limit: number, signal: AbortSignal) => Promise<Page<T>>} source */
  start(source) {
    [this.#source, this.#opensFirst] = [source, false];
    [this.total, this.cursor, this.element.scrollTop] = [-1, -1, 0];
    if (this.#rows.childElementCount === 0) fill(this.#rows, loading("Listing"));
    this.refresh();
  }

  /** The rows stay in sight until the new ones have come. */
  refresh() {
    this.#control.abort();
    [this.#control, this.#isFetching] = [new AbortController(), false];
    this.#pages.clear();
    this.render(true);
  }

  /** @param {number} index */
  at(index) {
    return this.#pages.get(Math.floor(index / PAGE))?.[index % PAGE];
  }

  get #scale() {
    const [full, own] = [this.total * ROW, this.element.clientHeight];
    return full > MAX_HEIGHT ? (full - own) / (MAX_HEIGHT - own) : 1;
  }

  /** The first row in sight, and the one after the last. */
  get window() {
    const first = Math.floor((this.element.scrollTop * this.#scale) / ROW);
    return [first, Math.min(first + Math.ceil(this.element.clientHeight / ROW) + 1, Math.max(this.total, 1))];
  }

  /** @param {number} index @param {boolean} isCentred */
  reveal(index, isCentred) {
    const [top, height] = [this.element.scrollTop * this.#scale, this.element.clientHeight];
    const nearest = Math.min(index * ROW, Math.max(top, (index + 1) * ROW - height));
    this.element.scrollTop =
      (isCentred && nearest !== top ? index * ROW - height / 2 : nearest) / this.#scale;
    this.render();
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    const [first, end] = this.window;
    /** @type {Record<string, number>} */
    const steps = { ArrowDown: 1, ArrowUp: -1, PageDown: end - first, PageUp: first - end };
    if (event.target === this.element) Object.assign(steps, { Home: -this.total, End: this.total });
    const step = steps[event.key];
    if (step) {
      const from = this.cursor >= first && this.cursor < end ? this.cursor : first - 1;
      this.cursor = Math.max(0, Math.min(this.total - 1, from + step));
      this.reveal(this.cursor, false);
    } else if (event.key === "Enter") {
      const item = this.at(Math.max(this.cursor, first));
      if (item) this.#draw(item).click();
      this.#opensFirst = this.total < 0;
    } else return;
    event.preventDefault();
    event.stopPropagation();
  }

  /**
   * One page at a time, so that a drag through the list fetches only where it rests.
   * @param {number} page
   */
  async #fetch(page) {
    if (this.#isFetching || !this.#source) return;
    this.#isFetching = true;
    const { signal } = this.#control;
    try {
      const { items, total } = await this.#source(page * PAGE, PAGE, signal);
      signal.throwIfAborted();
      if (this.#pages.size >= PAGES_KEPT) this.#pages.delete([...this.#pages.keys()][0]);
      this.#pages.set(page, items);
      [this.total, this.#isFetching] = [total, false];
      this.#track.style.height = `${Math.min(total * ROW, MAX_HEIGHT)}px`;
      this.#counted(total);
      if (this.#opensFirst && items[0]) this.#draw(items[0]).click();
      this.#opensFirst = false;
      this.render();
    } catch (error) {
      if (isAbort(error)) return;
      [this.total, this.#track.style.height, this.#rows.style.top] = [-1, "0", "0"];
      fill(this.#rows, failure(error));
    }
  }

  render(keepsRows = false) {
    const [first, end] = this.window;
    const missing = [first, Math.max(first, end - 1)]
      .map((it) => Math.floor(it / PAGE))
      .find((it) => !this.#pages.has(it));
    if (missing !== undefined) this.#fetch(missing);
    if (this.total < 0 || (keepsRows && missing !== undefined)) return;
    const rows = Array.from({ length: Math.max(0, Math.min(end, this.total) - first) }, (_, offset) => {
      const item = this.at(first + offset);
      const row = item ? this.#draw(item) : h("div", "entry skeleton");
      row.tabIndex = -1;
      row.classList.toggle("cursor", first + offset === this.cursor);
      return row;
    });
    const { scrollTop } = this.element;
    this.#rows.style.top = `${scrollTop - ((scrollTop * this.#scale) % ROW)}px`;
    fill(this.#rows, this.total === 0 ? empty("Nothing here") : rows);
  }
}
