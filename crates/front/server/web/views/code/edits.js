// Renaming, retyping and commenting, in a box beside the thing.

import { call } from "../../lib/api.js";
import { ask } from "../../lib/dialog.js";
import { button, h } from "../../lib/dom.js";
import { toast } from "../../lib/states.js";
import { undo } from "../history.js";

/**
 * What a key was pressed on.
 * @typedef {{binary: string, listing: Listing, element: HTMLElement | null}} Spot
 */

/**
 * @param {Spot} spot @param {[string, string]} title @param {Omit<Field, "name">} field
 * @param {{action: string, target: string, variable?: string}} edit
 */
function prompt({ binary, element }, title, field, edit) {
  const request = {
    title: [title[0], h("code", "", title[1])],
    fields: [{ name: "value", ...field }],
    action: "Save",
    near: element,
  };
  ask(request, async ({ value }) => {
    if (value === field.value) return;
    const { change, notes } = await call("annotate", { binary, edits: [{ ...edit, value }] });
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
    { action: "rename", ...edit },
  );
}

/** @param {Spot} spot */
export async function retype(spot) {
  const { name, type, isFunction, edit } = await named(spot);
  const field = isFunction ? { label: "A C prototype", rows: 2 } : { label: "A C type" };
  prompt(
    spot,
    ["Type of ", name],
    { ...field, value: type ?? "" },
    { action: isFunction ? "prototype" : "retype", ...edit },
  );
}

/** @param {Spot} spot @param {string} target */
export function comment(spot, target) {
  const { listing } = spot;
  const isWhole = target === (listing.function ?? listing.address);
  const old = isWhole ? listing.comment : listing.instructions.find((it) => it.address === target)?.comment;
  const field = { label: "Shift+Enter starts a line. Empty removes it", value: old ?? "", rows: 3 };
  prompt(spot, isWhole ? ["Comment on ", listing.name] : ["Comment at ", target], field, {
    action: "comment",
    target,
  });
}
