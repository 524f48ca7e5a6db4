// The program's types, and an editor for each.

import { call } from "../lib/api.js";
import { ask } from "../lib/dialog.js";
import { badge, button, card, entry, fill, h, kbd } from "../lib/dom.js";
import { count, plural } from "../lib/format.js";
import { amend, current, go, link } from "../lib/route.js";
import { attempt, coalesced, empty, load } from "../lib/states.js";
import { coloured, replaced } from "../lib/text.js";
import { VirtualList } from "../lib/virtual.js";
import { Cursor } from "./code/cursor.js";
import { listReferences } from "./code/references.js";
import { undo } from "./history.js";
import {
  addEnumerator,
  declare,
  findType,
  renameMember,
  renameType,
  retypeMember,
  saveEdits,
} from "./typing.js";

const ORIGINS = {
  user: "declared",
  agent: "by an agent",
  debug: "debug file",
  inferred: "inferred",
  built_in: "built in",
};

/** @param {string} binary @param {string} spelling */
function linkedType(binary, spelling) {
  const pattern = /(?<=\b(?:struct|union|enum) )[\w:]+|\bstruct_[\da-f]+\w*/g;
  return replaced(spelling, pattern, ([name]) => h("a", { href: link([binary, "types", name]) }, name)).map(
    (it) => (typeof it === "string" ? coloured(it) : it),
  );
}

/** @param {string} binary @param {TypeItem} type */
function memberLines(binary, { name, keyword, members }) {
  const isEnum = keyword === "enum";
  return members.map((it) =>
    h(
      "div",
      { class: it.is_gap ? "line member gap" : "line member", "data-offset": it.offset },
      h("code", "number", it.offset),
      h(
        "code",
        "",
        h(
          "span",
          { class: "name field", "data-member": `${name}.${it.name}`, "data-type": it.type },
          it.name,
        ),
      ),
      !isEnum && [
        h("code", "", linkedType(binary, it.type), it.bits && ` : ${it.bits}`),
        h("small", "", plural(it.size, "byte")),
      ],
    ),
  );
}

/** @type {ViewMaker} */
export function types({ id: binary }, signal) {
  const [detail, total] = [h("div", "detail stack"), h("span", "count")];
  /** @type {TypeItem | undefined} */
  let shown;
  const cursor = new Cursor(detail, () => {
    amend(link([binary, "types", shown?.name ?? "", cursor.line?.dataset.offset ?? ""]));
  });
  /** @param {TypeItem} it */
  const row = (it) =>
    entry(
      link([binary, "types", it.name]),
      it.name === current().parts[0],
      h("code", { class: "grow", title: it.name }, it.name),
      h("small", "", ORIGINS[it.origin]),
    );
  const list = new VirtualList("Types", row, (number) => {
    total.textContent = count(number);
  });
  /** @returns {void} */
  const restart = () =>
    list.start((start, limit, own) =>
      call(
        "list_types",
        { binary, filter: search.value, limit, cursor: `@${start}` },
        AbortSignal.any([signal, own]),
      ),
    );
  const search = h("input", {
    type: "search",
    placeholder: "Filter, or /regex/",
    "aria-label": "Filter the types",
    spellcheck: "false",
    oninput: restart,
    onkeydown: (/** @type {KeyboardEvent} */ event) => list.press(event),
  });

  const visit = (/** @type {string | undefined} */ name) => name && go(link([binary, "types", name]));
  const create = () => declare(binary, undefined, visit);
  const edit = () => shown && declare(binary, shown, visit);
  /** An enumerator is changed in its enum's C. @param {(member: HTMLElement) => unknown} deed @param {() => unknown} otherwise */
  const onMember = (deed, otherwise) => () => {
    const member = cursor.name ?? /** @type {HTMLElement | null} */ (cursor.line?.querySelector(".name"));
    if (member?.isConnected && shown?.keyword === "enum") edit();
    else attempt(async () => (member?.isConnected ? deed(member) : otherwise()));
  };
  const rename = () => shown && renameType(binary, shown.name, detail.querySelector("h1"), visit);
  const keys = {
    n: onMember((it) => renameMember(binary, it), rename),
    y: onMember((it) => retypeMember(binary, it), edit),
    x: onMember(
      ({ dataset: { member = "" } }) => listReferences(binary, member, member),
      () => {},
    ),
    e: edit,
    u: () => undo(binary),
    ArrowUp: () => cursor.byLine(-1),
    ArrowDown: () => cursor.byLine(1),
  };
  /** @param {TypeItem} it */
  const remove = ({ name }) =>
    ask(
      { title: ["Remove ", h("code", "", name), "?"], note: "It can be undone.", action: "Remove" },
      async () => {
        await saveEdits(binary, { edits: [{ action: "undeclare", value: name }] });
        go(link([binary, "types"]));
      },
    );
  /** @param {TypeItem} it */
  const addMember = ({ name, size }) => {
    const fields = [
      { name: "offset", label: "Its offset. It replaces what it overlaps", value: `0x${size.toString(16)}` },
      { name: "type", label: "A C type", placeholder: "uint32_t" },
      { name: "name", label: "Its name", placeholder: "One from its offset" },
    ];
    ask({ title: ["A member of ", h("code", "", name)], fields, action: "Add" }, (values) => {
      const target = `${name}.${values.offset.trim()}`;
      const renames = values.name.trim() ? [{ action: "rename", target, value: values.name }] : [];
      return saveEdits(binary, { edits: [{ action: "retype", target, value: values.type }, ...renames] });
    });
  };

  /** @param {TypeItem} it */
  const draw = (it) => {
    const isRecord = ["struct", "union"].includes(it.keyword) && it.size > 0;
    const tools = isRecord
      ? [
          button(["Rename", kbd("N")], keys.n, "quiet"),
          button(["Type", kbd("Y")], keys.y, "quiet"),
          button(["Uses", kbd("X")], keys.x, "quiet"),
          button("Add", () => addMember(it), "quiet"),
        ]
      : button("Add", () => addEnumerator(binary, it), "quiet");
    const members = card(isRecord ? "Members" : "Values", it.members.length, memberLines(binary, it));
    members.querySelector("h2")?.append(h("span", "grow"), h("span", "", tools));
    fill(
      detail,
      h(
        "div",
        "heading",
        h("div", "grow", h("h1", "", it.name), h("p", "note", `${it.keyword} of ${plural(it.size, "byte")}`)),
        badge("info", ORIGINS[it.origin]),
        isRecord && /^struct_[\da-f]/.test(it.name) && button("Name it", rename),
        ["user", "agent"].includes(it.origin) && button("Remove", () => remove(it)),
        button(["Edit as C", kbd("E")], edit),
      ),
      (isRecord || it.keyword === "enum") && members,
      card(
        "In C",
        null,
        h("pre", "", it.definition ? coloured(it.definition) : "It is known only by its name."),
      ),
    );
  };
  /** @param {Route} route */
  const show = ({ parts: [name, member] }) => {
    list.render(true);
    return load(detail, signal, detail.hasChildNodes() ? null : "Reading the types", async (signal) => {
      shown = name ? await findType(binary, name, signal) : undefined;
      if (!shown) {
        const offer = button("Declare a type", create, "primary");
        if (name) return empty("There is no such type", h("code", "", name), offer);
        return empty(
          "Choose a type",
          "Those that were inferred can be named and edited like any other.",
          offer,
        );
      }
      draw(shown);
      const offset = shown.members.find((it) => it.name === member)?.offset ?? member ?? "";
      const line = /** @type {HTMLElement | null} */ (
        detail.querySelector(`[data-offset="${CSS.escape(offset)}"]`)
      );
      cursor.select(line, line?.querySelector(".name") ?? null, "nearest");
      return undefined;
    });
  };
  const refresh = coalesced(() => {
    list.refresh();
    return show(current());
  });
  restart();
  const side = h(
    "aside",
    "lists",
    h("div", "tabs", button("+ New type", create)),
    h("div", "filter", search, total),
    list.element,
  );
  return {
    element: h("div", "split types", side, detail),
    show,
    keys,
    hear: (news) => ["change", "ready"].includes(news.event) && refresh(),
  };
}
