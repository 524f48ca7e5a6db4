// The whole file in hex. Only the rows in sight are fetched.

import { call } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { link } from "../../lib/route.js";
import { VirtualList } from "../../lib/virtual.js";

const ROW = 16;

/** @extends {VirtualList<ItemOf<"hex_listing">>} */
export class HexView extends VirtualList {
  /** The file offset of the selected byte. */
  #offset = 0;
  /** @type {(address: string | null) => void} */
  #moved;

  /**
   * @param {string} binary @param {number} offset @param {AbortSignal} signal
   * @param {(address: string | null) => void} moved is called when a person moves it. A byte that is not loaded has no address.
   */
  constructor(binary, offset, signal, moved) {
    let isPlaced = false;
    super(
      "The file in hex",
      (row) => this.#row(binary, row),
      () => {
        if (!isPlaced) queueMicrotask(() => this.reveal(Math.floor(offset / ROW), true));
        isPlaced = true;
      },
    );
    [this.#offset, this.#moved] = [offset, moved];
    this.element.classList.add("hex");
    this.element.addEventListener("mousedown", ({ target }) => {
      if (target instanceof HTMLElement && target.dataset.offset) this.#select(Number(target.dataset.offset));
    });
    this.start((start, limit, own) =>
      call("hex_listing", { binary, limit, cursor: `@${start}` }, AbortSignal.any([signal, own])),
    );
  }

  /** @param {string} binary @param {ItemOf<"hex_listing">} row */
  #row(binary, { file_offset, hex, addresses, names }) {
    const [start, pairs] = [Number(file_offset), hex.match(/../g) ?? []];
    const starts = new Set(names.map((it) => it.address));
    /** @param {(pair: string) => string} write */
    const cells = (write) =>
      pairs.map((pair, index) => {
        const marks = [
          start + index === this.#offset && "selected",
          starts.has(addresses[index] ?? "") && "start",
        ];
        return h(
          "span",
          { class: marks.filter(Boolean).join(" "), "data-offset": start + index },
          write(pair),
        );
      });
    const character = (/** @type {string} */ pair) =>
      String.fromCharCode(Number.parseInt(pair, 16)).replace(/[^ -~]/, "·");
    return h(
      "div",
      "entry",
      h(
        "small",
        { title: `At ${file_offset} in the file` },
        addresses[0]?.slice(2) ?? `file:${start.toString(16)}`,
      ),
      h("code", "pairs", cells(String)),
      h("code", "string characters", cells(character)),
      h(
        "code",
        "grow",
        names.map((it) => [h("a", { href: link([binary, "code", it.address]), tabindex: -1 }, it.name), " "]),
      ),
    );
  }

  /** @param {number} offset */
  #select(offset) {
    const row = this.at(Math.floor(offset / ROW));
    if (row && offset % ROW >= row.addresses.length) return;
    this.#offset = offset;
    this.reveal(Math.floor(offset / ROW), false);
    this.#moved(row?.addresses[offset % ROW] ?? null);
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    const [first, end] = this.window;
    const page = (end - first - 1) * ROW;
    /** @type {Record<string, number>} */
    const steps = {
      ArrowLeft: -1,
      ArrowRight: 1,
      ArrowUp: -ROW,
      ArrowDown: ROW,
      PageUp: -page,
      PageDown: page,
    };
    if (!steps[event.key]) return;
    event.preventDefault();
    this.#select(Math.max(0, Math.min(this.total * ROW - 1, this.#offset + steps[event.key])));
  }
}
