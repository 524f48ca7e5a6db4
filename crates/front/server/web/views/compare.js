// Two versions of a program side by side.

import { call } from "../lib/api.js";
import { sideBySide } from "../lib/diff.js";
import { badge, button, card, entry, fill, h } from "../lib/dom.js";
import { choose } from "../lib/files.js";
import { bytes, count } from "../lib/format.js";
import { current, go, link } from "../lib/route.js";
import { attempt, coalesced, empty, load } from "../lib/states.js";
import { offerMerge } from "./merging.js";

const MAX_LISTED = 3000;
const WHOLE = 1_000_000;

/** @param {Subject} subject @param {AbortSignal} signal */
async function chooser({ id }, signal) {
  const others = (await call("list_binaries", { limit: 200 }, signal)).items.filter((it) => it.id !== id);
  const rows = others.map((it) =>
    h(
      "a",
      { class: "finding", href: link([id, "compare", it.id]) },
      h("span", "grow", it.file_name),
      h("small", "", `${it.arch}, ${bytes(it.size)}`),
      h("code", "where", it.sha256.slice(0, 12)),
    ),
  );
  const note = h("p", "note", "Functions are paired by what they do, so neither needs symbols.");
  const open = button("Choose a file", () => choose((other) => go(link([id, "compare", other]))));
  return h(
    "div",
    "narrow",
    h("div", "heading", h("div", "grow", h("h1", "", "Compare with a newer version"), note), open),
    card("In the store", others.length, rows.length > 0 ? rows : empty("There is no other binary yet")),
  );
}

/** @param {Subject} subject @param {Opened} other @param {Difference} item @param {AbortSignal} signal */
async function lines({ id: binary }, other, { address, other_address }, signal) {
  if (address && other_address) {
    const { diff } = (
      await call("diff_functions", { binary, other: other.id, target: address, context: WHOLE }, signal)
    ).items[0];
    if (diff?.startsWith("@@")) return diff.trimEnd().split("\n").slice(1);
    if (diff) return [` // ${diff}`];
  }
  const listing = await call(
    "code_listing",
    { binary: address ? binary : other.id, target: address ?? other_address },
    signal,
  );
  const sign = address ? (other_address ? " " : "-") : "+";
  return listing.lines.map((line) => sign + line.map((it) => it.text).join(""));
}

/** @param {Subject} subject @param {Opened} other */
function carry(subject, other) {
  const about = `Names, types and comments of ${subject.name} go to the functions of ${other.file_name} that surely match.`;
  return offerMerge(
    { binary: other.id, title: "Carry notes over?", about, action: "Carry over", done: "Carried" },
    (options, signal) => call("carry_over", { binary: other.id, other: subject.id, ...options }, signal),
  );
}

/** @type {ViewMaker} */
export function compare(subject, signal) {
  const [summary, rows, detail] = [h("p", "note"), h("div"), h("div", "detail stack")];
  const sift = () => {
    const wanted = search.value.trim().toLowerCase().replace(/^0x/, "");
    for (const row of rows.querySelectorAll("a")) row.hidden = !row.dataset.text?.includes(wanted);
  };
  const search = h("input", {
    type: "search",
    placeholder: "Name, address or status",
    "aria-label": "Filter the differences",
    oninput: sift,
  });
  const list = h("aside", "side", h("h3", "", "Differences"), summary, search, rows);
  /** @type {{key: string, other: Opened, all: Differences} | undefined} */
  let known;
  /** @param {Route} route */
  const show = ({ parts: [key, chosen] }) =>
    load(detail, signal, key ? "Comparing" : "Reading the store", async (signal) => {
      list.hidden = !key || known?.key !== key;
      if (!key) return chooser(subject, signal);
      if (!/^[\da-f]{16,64}$/.test(key)) return empty("There is no such file to compare with");
      if (known?.key !== key) {
        const other = await call("open_binary", { binary: key }, signal);
        known = {
          key,
          other,
          all: await call(
            "diff_functions",
            { binary: subject.id, other: key, context: -1, limit: MAX_LISTED },
            signal,
          ),
        };
      }
      const { other, all } = known;
      const name = (/** @type {Difference} */ it) => it.address ?? `new-${it.other_address}`;
      const item = all.items.find((it) => name(it) === chosen) ?? (chosen ? undefined : all.items[0]);
      const totals = `${count(all.changed)} changed, ${count(all.added)} added, ${count(all.removed)} removed, ${count(all.unchanged)} the same`;
      const carrying = button("Carry notes over", () => attempt(() => carry(subject, other)));
      if (all.items.length === 0) return empty("No function differs", totals, h("br"), carrying);
      const row = (/** @type {Difference} */ it) => {
        const element = entry(
          link([subject.id, "compare", key, name(it)]),
          it === item,
          h("code", "grow", it.name),
          badge(it.status),
        );
        element.dataset.text = [it.name, it.address, it.other_address, it.status].join(" ").toLowerCase();
        return element;
      };
      fill(summary, totals);
      fill(rows, all.items.map(row), all.next_cursor && h("p", "note", "`reswarm diff` lists the rest."));
      sift();
      list.hidden = false;
      if (!item) return empty("No such function differs", h("code", "", chosen));

      const text = await lines(subject, other, item, signal);
      /** @param {string} id @param {string} file @param {string | null} at */
      const title = (id, file, at) => [file, " ", at && h("a", { href: link([id, "code", at]) }, at)];
      const titles = [
        title(subject.id, subject.name, item.address),
        title(other.id, other.file_name, item.other_address),
      ];
      const isSame = text.every((it) => it[0] === " ");
      requestAnimationFrame(() =>
        detail.querySelector(".removed, .added")?.scrollIntoView({ block: "center" }),
      );
      return [
        h(
          "div",
          "heading",
          h(
            "div",
            "grow",
            h("h1", "", item.name),
            h(
              "p",
              "note",
              isSame
                ? "The instructions differ, but the C does not."
                : "The newer side is written with the older one's names.",
            ),
          ),
          h("a", { class: "button", href: link([other.id, "compare", subject.id]) }, "Swap"),
          carrying,
        ),
        h("section", "card", sideBySide(text, titles)),
      ];
    });
  const refresh = coalesced(() => {
    known = undefined;
    return show(current());
  });
  return {
    element: h("div", "split", list, detail),
    show,
    hear: (news) => news.event === "change" && refresh(),
  };
}
