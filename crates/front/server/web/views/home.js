// The first page: the store's binaries, and opening another.

import { call } from "../lib/api.js";
import { form } from "../lib/dialog.js";
import { button, h, kbd } from "../lib/dom.js";
import { choose, open } from "../lib/files.js";
import { bytes, count } from "../lib/format.js";
import { go, link } from "../lib/route.js";
import { attempt, coalesced, empty, load } from "../lib/states.js";
import { offerRemoval } from "./transfer.js";

const PAGE = 100;

/** @param {Stored | ItemOf<"list_files">} it @param {() => void} removed */
function row(it, removed) {
  const program = "id" in it ? it : undefined;
  const id = program?.id ?? it.sha256;
  return h(
    "div",
    "stored",
    h(
      "a",
      { class: "binary", href: link([id]) },
      h("span", "name", it.file_name, program?.parent && h("small", "", "recovered from another file")),
      h("span", "", program?.arch ?? "no program"),
      h("span", "right", bytes(it.size)),
      h("code", "", it.sha256.slice(0, 12)),
    ),
    button(
      "Remove",
      () => attempt(() => offerRemoval(id, it.file_name, program !== undefined, removed)),
      "quiet",
    ),
  );
}

/** @param {AbortSignal} signal @returns {View} */
export function home(signal) {
  const [list, total] = [h("div"), h("span", "count")];
  const search = h("input", {
    type: "search",
    placeholder: "Filter by name",
    "aria-label": "Filter by name",
  });
  let limit = PAGE;
  const more = () => {
    limit *= 4;
    show();
  };
  /** @returns {Promise<void>} */
  const show = () =>
    load(list, signal, list.hasChildNodes() ? null : "Reading the store", async (signal) => {
      const input = { filter: search.value, limit };
      const pages = await Promise.all([
        call("list_binaries", input, signal),
        call("list_files", input, signal),
      ]);
      const rows = pages.flatMap((page) => page.items.map((it) => row(it, show)));
      total.textContent = count(pages[0].total + pages[1].total);
      if (rows.length > 0)
        return [rows, pages.some((it) => it.next_cursor) && button("Show more", more, "wide")];
      return search.value
        ? empty("No file has that name")
        : empty("The store is empty", "Files that you open, here or at the command line, are listed here.");
    });
  search.addEventListener("input", show);

  const path = [{ name: "path", label: "Or a path on the server's machine", placeholder: "/bin/ls" }];
  const opener = h(
    "section",
    "opener",
    h(
      "div",
      "drop",
      h("strong", "", "Drop a file anywhere on the page"),
      h(
        "p",
        "note",
        "ELF, PE, Mach-O, .NET, Android, Java, an archive or any other. It is read in a sandbox, and not run.",
      ),
      button(["Choose a file", kbd("O")], () => choose((id) => go(link([id])))),
    ),
    form(path, "Open", async (values) =>
      go(link([(await open(values.path.trim().replace(/^"(.*)"$/, "$1"), signal)).id])),
    ),
  );
  const store = h("section", "card", h("h2", "", "Binaries", total, h("span", "grow"), search), list);
  const refresh = coalesced(show);
  return {
    element: h("div", "sheet", h("div", "narrow", opener, store)),
    show,
    hear: (news) => ["binary", "ready"].includes(news.event) && refresh(),
  };
}
