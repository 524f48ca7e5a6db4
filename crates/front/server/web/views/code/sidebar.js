// The searchable lists beside the code.

import { call } from "../../lib/api.js";
import { entry, h } from "../../lib/dom.js";
import { count } from "../../lib/format.js";
import { codeLink } from "../../lib/route.js";
import { qualified } from "../../lib/text.js";
import { VirtualList } from "../../lib/virtual.js";

const LISTS = /** @type {const} */ (["functions", "strings", "imports", "exports"]);
const TYPING_MS = 120;
const HIDES_LIBRARY = "reswarm.hides-library";

/** @param {string} binary @param {AbortSignal} signal */
export function sidebar(binary, signal) {
  /** @type {(typeof LISTS)[number]} */
  let kind = "functions";
  let [selected, filter, timer] = ["", "", 0];
  const total = h("span", "count");
  /** @param {Named} it */
  const row = (it) => {
    const text = it.text?.slice(0, 1000) ?? "";
    const label = it.name
      ? qualified(it.name, it.kind)
      : h("code", { class: "grow", title: text }, text.replaceAll("\n", "\\n"));
    return entry(
      codeLink(binary, it.address),
      it.address === selected,
      label,
      h("small", "", it.address.slice(2)),
    );
  };
  const list = new VirtualList("The list", row, (number) => {
    total.textContent = count(number);
  });
  /** @param {number} start @param {number} limit @param {AbortSignal} own */
  const page = (start, limit, own) =>
    call(
      `list_${kind}`,
      { binary, filter, limit, cursor: `@${start}`, own: kind === "functions" ? hiding.checked : undefined },
      AbortSignal.any([signal, own]),
    );
  const restart = () => {
    clearTimeout(timer);
    filter = search.value;
    list.start(page);
  };
  const oninput = () => {
    clearTimeout(timer);
    timer = setTimeout(restart, TYPING_MS);
  };
  const onkeydown = (/** @type {KeyboardEvent} */ event) => {
    if (event.key === "Escape") search.value = "";
    if (["Escape", "Enter"].includes(event.key) && search.value !== filter) restart();
    list.press(event);
  };
  const search = h("input", {
    type: "search",
    placeholder: "Text, address or /regex/",
    "aria-label": "Filter the list",
    spellcheck: "false",
    oninput,
    onkeydown,
  });
  const onchange = () => {
    localStorage.setItem(HIDES_LIBRARY, `${hiding.checked}`);
    hiding.blur();
    restart();
  };
  const hiding = h("input", {
    type: "checkbox",
    checked: localStorage.getItem(HIDES_LIBRARY) === "true",
    onchange,
  });
  const option = h("label", "option", hiding, "Hide library code and thunks");
  const tabs = LISTS.map((name) => h("button", { type: "button", onclick: () => choose(name) }, name));

  /** @param {string | null} name */
  const choose = (name) => {
    kind = LISTS.find((it) => it === name) ?? "functions";
    for (const tab of tabs) tab.ariaPressed = `${tab.textContent === kind}`;
    [search.value, option.hidden] = ["", kind !== "functions"];
    restart();
  };

  /**
   * Functions come by address, so halving finds one's row without the rows before it.
   * @param {string} address
   */
  const select = async (address) => {
    const isNew = address !== selected;
    selected = address;
    list.render(true);
    const isWanted = () => address && selected === address && kind === "functions" && !search.value;
    if (!isNew || !isWanted() || list.element.querySelector("[aria-current]")) return;
    let [low, high] = [0, (await page(0, 1, signal)).total - 1];
    while (low < high && isWanted()) {
      const middle = (low + high) >> 1;
      const item = list.at(middle) ?? (await page(middle, 1, signal)).items[0];
      if (item && BigInt(item.address) < BigInt(address)) low = middle + 1;
      else high = middle;
    }
    if (isWanted()) list.reveal(low, true);
  };
  const element = h(
    "aside",
    "lists",
    h("div", "tabs", tabs),
    h("div", "filter", search, total),
    list.element,
    option,
  );
  return {
    element,
    choose,
    select,
    redraw: () => list.render(true),
    refresh: () => kind === "functions" && list.refresh(),
  };
}
