// The bar at the top, and the keys that work in every view.

import { call } from "./lib/api.js";
import { ask, dialog } from "./lib/dialog.js";
import { button, fill, h, kbd } from "./lib/dom.js";
import { choose } from "./lib/files.js";
import { back, codeLink, current, go, link } from "./lib/route.js";
import { offerFiles } from "./views/transfer.js";

const TABS = ["Overview", "Code", "Swarm", "History", "Patches", "Compare", "Types"];
const THEME = "reswarm.theme";
const HELP = {
  Everywhere: [
    ["1 … 7", "Go to a tab"],
    ["G", "Go to a name or an address"],
    ["S", "Search the program"],
    ["/", "Filter the list"],
    ["D", "Downloads and imports"],
    ["O", "Open a file"],
    ["0", "All binaries"],
    ["T", "Light or dark"],
    ["?", "These keys"],
  ],
  "In the code": [
    ["↑ ↓ ← →", "Move by lines and names"],
    ["Enter", "Follow the name"],
    ["Esc", "Go back"],
    ["N", "Rename"],
    ["Y", "Set the type"],
    [";", "Comment"],
    ["X", "List references"],
    ["P", "Patch"],
    ["Space", "Text or graph"],
    ["C  K  H", "Call graph, stack frame, hex"],
    ["+  −  F", "Zoom or fit a graph"],
    ["W", "Go to the next warning"],
    ["U", "Undo your last edit"],
  ],
};

export const bar = h("header", "bar");
export const connection = h(
  "span",
  { class: "badge", "data-tone": "failed", role: "status", hidden: true },
  "No connection",
);

function switchTheme() {
  const { dataset } = document.documentElement;
  const isDark = dataset.theme
    ? dataset.theme === "dark"
    : matchMedia("(prefers-color-scheme: dark)").matches;
  dataset.theme = isDark ? "light" : "dark";
  localStorage.setItem(THEME, dataset.theme);
}
document.documentElement.dataset.theme = localStorage.getItem(THEME) ?? "";

function help() {
  const groups = Object.entries(HELP).map(([title, keys]) =>
    h(
      "div",
      "",
      h("h3", "", title),
      h(
        "dl",
        "facts",
        keys.map(([key, deed]) => [h("dt", "", kbd(key)), h("dd", "", deed)]),
      ),
    ),
  );
  const note = h(
    "p",
    "note",
    "A key acts on the name under the pointer, else on the one that is selected, else on the function.",
  );
  const box = dialog(
    "Keys",
    "roomy",
    h("div", "columns", groups),
    note,
    h(
      "div",
      "actions",
      button("Close", () => box.close()),
    ),
  );
}

/** @param {string} binary */
function goTo(binary) {
  const suggest = async (/** @type {string} */ filter) =>
    (await call("list_functions", { binary, filter, limit: 12 })).items.map((it) => it.name ?? "");
  const fields = [
    {
      name: "target",
      label: "A name or an address",
      placeholder: "main, 401000, rva:0x1000, file:0x400",
      suggest,
    },
  ];
  ask({ title: "Go to", fields, action: "Go" }, async ({ target }) => {
    const resolve = async (/** @type {string} */ value) =>
      (await call("code_listing", { binary, target: value })).address;
    // The page prints addresses in hex without 0x. Those that start with a letter could also be names.
    const text = target.trim();
    const readings = !/^[\da-f]+$/i.test(text)
      ? [text]
      : /^\d/.test(text)
        ? [`0x${text}`]
        : [text, `0x${text}`];
    const address = await resolve(readings[0]).catch((error) =>
      readings[1] && error.code === "not_found"
        ? resolve(readings[1]).catch(() => Promise.reject(error))
        : Promise.reject(error),
    );
    go(codeLink(binary, address));
  });
}

/** @param {string} binary */
function search(binary) {
  if (current().view !== "search") go(link([binary, "search"]));
  /** @type {HTMLInputElement | null} */ (document.querySelector(".query"))?.select();
}

/**
 * @param {Subject | undefined} subject
 * @returns {Record<string, () => void>}
 */
export function shellKeys(subject) {
  const filter = () =>
    /** @type {HTMLElement | null} */ (document.querySelector("input[type=search]"))?.focus();
  const always = {
    "?": help,
    t: switchTheme,
    "/": filter,
    Escape: back,
    0: () => go(link([])),
    o: () => choose((id) => go(link([id]))),
  };
  const files = subject && { d: () => offerFiles(subject) };
  if (!subject?.program) return { ...always, ...files };
  const tabs = TABS.map((tab, index) => [index + 1, () => go(link([subject.id, tab.toLowerCase()]))]);
  return {
    ...always,
    ...files,
    ...Object.fromEntries(tabs),
    g: () => goTo(subject.id),
    s: () => search(subject.id),
  };
}

/** @param {Subject | undefined} subject @param {string} view */
export function showBar(subject, view) {
  const own = view === "evidence" ? "overview" : view;
  const tab = (/** @type {string} */ name) =>
    h(
      "a",
      {
        href: link([subject?.id ?? "", name.toLowerCase()]),
        "aria-current": name.toLowerCase() === own && "page",
      },
      name,
    );
  fill(
    bar,
    h(
      "a",
      { class: "brand", href: link([]), "aria-label": "All files" },
      h("img", { src: "/ui/icon.svg", alt: "" }),
      h("span", "", "reswarm"),
    ),
    subject && h("span", { class: "file", title: subject.name }, subject.name),
    subject && h("nav", { "aria-label": "Views" }, (subject.program ? TABS : TABS.slice(0, 1)).map(tab)),
    h("span", "grow"),
    connection,
    subject?.program && button(["Search", kbd("S")], () => search(subject.id), "quiet"),
    subject?.program && button(["Go to", kbd("G")], () => goTo(subject.id), "quiet"),
    subject && button(["Files", kbd("D")], () => offerFiles(subject), "quiet"),
    button(["Theme", kbd("T")], switchTheme, "quiet"),
    button(["Keys", kbd("?")], help, "quiet"),
  );
}
