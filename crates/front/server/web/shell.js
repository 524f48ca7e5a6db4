// The bar at the top, and the keys that work in every view.

import { call } from "./lib/api.js";
import { ask, dialog } from "./lib/dialog.js";
import { button, fill, h, kbd } from "./lib/dom.js";
import { choose } from "./lib/files.js";
import { codeLink, go, link } from "./lib/route.js";

const TABS = ["Overview", "Code", "Swarm", "History", "Patches", "Compare"];
const THEME = "reswarm.theme";
const HELP = {
  Everywhere: [
    ["1 … 6", "Go to a tab"],
    ["G", "Go to a name or an address"],
    ["/", "Search the list"],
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
    ["+ −", "Zoom the graph"],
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
    { name: "target", label: "A name or an address", placeholder: "main, 0x401000, rva:0x1000", suggest },
  ];
  ask({ title: "Go to", fields, action: "Go" }, async ({ target }) => {
    go(codeLink(binary, (await call("code_listing", { binary, target })).address));
  });
}

/**
 * @param {Subject | undefined} subject
 * @returns {Record<string, () => void>}
 */
export function shellKeys(subject) {
  const search = () =>
    /** @type {HTMLElement | null} */ (document.querySelector("input[type=search]"))?.focus();
  const always = {
    "?": help,
    t: switchTheme,
    "/": search,
    0: () => go(link([])),
    o: () => choose((id) => go(link([id]))),
  };
  if (!subject?.program) return always;
  const tabs = TABS.map((tab, index) => [index + 1, () => go(link([subject.id, tab.toLowerCase()]))]);
  return { ...always, ...Object.fromEntries(tabs), g: () => goTo(subject.id) };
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
    h("a", { class: "brand", href: link([]) }, h("img", { src: "/ui/icon.svg", alt: "" }), "reswarm"),
    subject && h("span", { class: "file", title: subject.name }, subject.name),
    subject && h("nav", { "aria-label": "Views" }, (subject.program ? TABS : TABS.slice(0, 1)).map(tab)),
    h("span", "grow"),
    connection,
    subject?.program && button(["Go to", kbd("G")], () => goTo(subject.id), "quiet"),
    button(["Theme", kbd("T")], switchTheme, "quiet"),
    button(["Keys", kbd("?")], help, "quiet"),
  );
}
