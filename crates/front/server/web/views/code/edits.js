// Renaming, retyping and commenting, in a box beside the thing.

import { call, Refusal } from "../../lib/api.js";
import { ask } from "../../lib/dialog.js";
import { button, h } from "../../lib/dom.js";
import { toast } from "../../lib/states.js";
import { undo } from "../history.js";

/** The name in a prototype. It comes before the first bracket that opens no pointer's declarator and no attribute. */
const DECLARED_FUNCTION = /\b(?!__attribute__|__declspec)([A-Za-z_][\w:]*)\s*\((?!\s*[*(])/;

/**
 * What a key was pressed on.
 * @typedef {{binary: string, listing: Listing, element: HTMLElement | null}} Spot
 */

/**
 * @param {Spot} spot @param {[string, string]} title @param {Omit<Field, "name">} field
 * @param {(value: string) => Promise<object[]>} edits what saving a value comes to
 */
function prompt({ binary, element }, title, field, edits) {
  const request = {
    title: [title[0], h("code", "", title[1])],
    fields: [{ name: "value", ...field }],
    action: "Save",
    near: element,
  };
  ask(request, async ({ value }) => {
    if (value === field.value) return;
    const { change, notes } = await call("annotate", { binary, edits: await edits(value) });
    if (change)
      toast(
        [`Saved as change #${change}.`, ...notes].join(" "),
        button("Undo", () => undo(binary, change)),
      );
  });
}

/** @param {Spot} spot */
async function named({ binary, listing, element }) {
  const own = listing.function ?? listing.address;
  const { variable, type, address = own } = element?.dataset ?? {};
  if (variable)
    return { name: element?.textContent ?? "", type, isFunction: false, edit: { target: own, variable } };
  const found = address === own ? listing : await call("code_listing", { binary, target: address });
  const isLabel = found.function !== null && found.function !== address;
  return {
    name: isLabel ? address : found.name,
    type: isLabel ? "" : found.type,
    isFunction: found.function === address,
    edit: { target: address },
  };
}

/** @param {Spot} spot */
export async function rename(spot) {
  const { name, edit } = await named(spot);
  prompt(
    spot,
    ["Rename ", name],
    { label: "Name. Empty brings back the default", value: name },
    async (value) => [{ action: "rename", ...edit, value }],
  );
}

/** @param {Spot} spot */
export async function retype(spot) {
  const { name, type, isFunction, edit } = await named(spot);
  const field = isFunction ? { label: "A C prototype", rows: 2 } : { label: "A C type" };
  prompt(spot, ["Type of ", name], { ...field, value: type ?? "" }, async (value) => {
    const [old, typed] = [type, value].map((it) => it?.match(DECLARED_FUNCTION)?.[1]);
    const renames =
      isFunction && old && typed && typed !== old ? [{ action: "rename", ...edit, value: typed }] : [];
    return [{ action: isFunction ? "prototype" : "retype", ...edit, value }, ...renames];
  });
}

/** @param {Listing} listing @param {string} target */
function commentIn(listing, target) {
  const isWhole = target === (listing.function ?? listing.address);
  return (
    (isWhole ? listing.comment : listing.instructions.find((it) => it.address === target)?.comment) ?? ""
  );
}

/** @param {Spot} spot @param {string} target */
export async function comment(spot, target) {
  const { binary, listing } = spot;
  const saved = async () => commentIn(await call("code_listing", { binary, target }), target);
  const isWhole = target === (listing.function ?? listing.address);
  // The listing of data has only its first row's comment.
  let seen = isWhole || listing.function ? commentIn(listing, target) : await saved();
  const field = { label: "Shift+Enter starts a line. Empty removes it", value: seen, rows: 3 };
  prompt(spot, isWhole ? ["Comment on ", listing.name] : ["Comment at ", target], field, async (value) => {
    const [before, now] = [seen, await saved()];
    seen = now;
    if (now === before || now === "") return [{ action: "comment", target, value }];
    const message = `someone has written here since you began: ${now}`;
    throw new Refusal({ code: "conflict", message, hint: "save again to replace it with your text" });
  });
}
