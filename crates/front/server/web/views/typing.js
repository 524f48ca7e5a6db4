// Saves edits, and asks for types, members and declarations.

import { call, Refusal } from "../lib/api.js";
import { ask, waitFor } from "../lib/dialog.js";
import { button, h } from "../lib/dom.js";
import { toast } from "../lib/states.js";
import { told, undo } from "./history.js";

/** @param {string} binary @param {object} input what `annotate` takes */
export async function saveEdits(binary, input) {
  const { change, edits, notes, undefined_types } = await call("annotate", { binary, ...input });
  const remarks = [...notes, ...undefined_types.map((it) => `${it} is not defined, so it has no members.`)];
  if (!change) toast("It was already so.");
  else
    toast(
      told(binary, [`Saved as change #${change}.`, ...remarks].join(" "), edits),
      button("Undo", () => undo(binary, change)),
    );
  return edits;
}

/** @param {string} binary @param {string} name @param {AbortSignal} signal */
export async function findType(binary, name, signal) {
  const filter = `/^${name.replace(/[^\w ]/g, (it) => `\\x{${it.charCodeAt(0).toString(16)}}`)}$/`;
  const { items } = await call("list_types", { binary, filter, limit: 10 }, signal);
  return items.find((it) => it.keyword !== "typedef") ?? items.at(0);
}

/**
 * Asks for a type, with a place to declare one. A struct that nothing defines is saved only on a second request.
 * @param {string} binary
 * @param {{name: string, key: string, near: Element | null, field: Omit<Field, "name">}} about
 * @param {(value: string) => object} input what `annotate` takes for a value
 */
export function askType(binary, { name, key, near, field }, input) {
  const suggest = async (/** @type {string} */ text) => {
    const filter = text.replace(/^\s*(?:struct|union|enum)\s+|[\s*]+$/g, "");
    const { items } = await call("list_types", { binary, filter, limit: 12 });
    return items.map((it) => (it.keyword === "struct" ? `${it.name} *` : it.name));
  };
  const fields = [
    { name: "value", ...field, suggest: field.rows ? undefined : suggest },
    {
      name: "declare",
      label: "Types to declare, in C. Ctrl+Enter saves",
      rows: 6,
      isSource: true,
      isHidden: true,
    },
  ];
  const reveal = (text = "") => {
    const area = /** @type {HTMLTextAreaElement} */ (box.querySelector("[name=declare]"));
    area.closest("label")?.removeAttribute("hidden");
    area.placeholder = text;
    if (!text) area.focus();
  };
  let warnedOf = "";
  const more = button("Declare a type", () => reveal(), "quiet");
  const title = ["Type of ", h("code", "", name)];
  const draft = `${binary}/type/${key}`;
  const box = ask({ title, fields, action: "Save", near, more, draft }, async ({ value, declare }) => {
    if (value === field.value && !declare.trim()) return;
    const whole = { ...input(value), declare };
    const [missing] = (await call("annotate", { binary, ...whole, dry_run: true })).undefined_types;
    if (missing && warnedOf !== value) {
      warnedOf = value;
      reveal(`struct ${missing} {\n  int first;\n};`);
      const hint = "correct it, or declare it here. Saving again keeps it as a type without members";
      throw new Refusal({ code: "not_found", message: `no type ${missing} is defined`, hint });
    }
    await saveEdits(binary, whole);
  });
}

/** @param {string} binary @param {HTMLElement} element it has `data-member` */
export function renameMember(binary, element) {
  const { member: target = "" } = element.dataset;
  const fields = [{ name: "value", label: "Name", value: element.textContent ?? "" }];
  ask(
    { title: ["Rename ", h("code", "", target)], fields, action: "Save", near: element },
    async ({ value }) => {
      if (value !== fields[0].value)
        await saveEdits(binary, { edits: [{ action: "rename", target, value }] });
    },
  );
}

/** @param {string} binary @param {HTMLElement} element it has `data-member` */
export async function retypeMember(binary, element) {
  const { member: target = "", type } = element.dataset;
  const find = async (/** @type {AbortSignal} */ signal) => {
    const owner = await findType(binary, target.slice(0, target.lastIndexOf(".")), signal);
    return owner?.members.find((it) => it.name === element.textContent)?.type;
  };
  const field = {
    label: "A C type. A larger one replaces what it overlaps",
    value: type ?? (await waitFor("Reading the type", find)),
  };
  askType(binary, { name: target, key: target, near: element, field }, (value) => ({
    edits: [{ action: "retype", target, value }],
  }));
}

/** @param {string} binary @param {string} target @param {Element | null} near @param {(name: string) => void} [renamed] */
export function renameType(binary, target, near, renamed) {
  const fields = [{ name: "value", label: "Name. That of another struct makes the two one", value: target }];
  ask({ title: ["Rename ", h("code", "", target)], fields, action: "Save", near }, async ({ value }) => {
    if (value === target) return;
    await saveEdits(binary, { edits: [{ action: "rename", target, value }] });
    renamed?.(value.trim());
  });
}

/**
 * Edits a type as C, or declares new ones.
 * @param {string} binary @param {TypeItem | undefined} type @param {(name: string | undefined) => void} [declared]
 */
export function declare(binary, type, declared) {
  const field = {
    name: "value",
    label: "Structs, unions, enums and typedefs, in C. Ctrl+Enter saves",
    value: type && (type.definition || `struct ${type.name} {\n};`),
    placeholder: "struct header {\n  uint32_t size;\n  char *name;\n};",
    rows: 16,
    isSource: true,
  };
  const title = type ? ["Edit ", h("code", "", type.name)] : "Declare types";
  const draft = `${binary}/declare/${type?.name ?? ""}`;
  let seen = type?.definition;
  ask({ title, fields: [field], action: "Save", kind: "roomy", draft }, async ({ value }) => {
    const before = seen;
    seen = type && (await findType(binary, type.name, new AbortController().signal))?.definition;
    if (seen !== before) {
      const message = `someone has changed it since you began: ${seen ?? "it is gone"}`;
      throw new Refusal({ code: "conflict", message, hint: "save again to replace it with your text" });
    }
    const edits = await saveEdits(binary, { edits: [{ action: "declare", value }] });
    declared?.((edits.find((it) => it.subject === type?.name) ?? edits.at(-1))?.subject ?? undefined);
  });
}

/** @param {string} binary @param {TypeItem} type */
export function addEnumerator(binary, { name, definition }) {
  const fields = [
    { name: "name", label: "Its name" },
    { name: "number", label: "Its value", placeholder: "0x10" },
  ];
  ask({ title: ["A value of ", h("code", "", name)], fields, action: "Add" }, (values) => {
    const value = definition.replace(/,?\s*}(?=[^}]*$)/, () => `,\n  ${values.name} = ${values.number}\n}`);
    return saveEdits(binary, { edits: [{ action: "declare", value }] });
  });
}
