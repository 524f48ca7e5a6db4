// Renaming, retyping and commenting, in a box beside the thing.

import { call, Refusal } from "../../lib/api.js";
import { ask, waitFor } from "../../lib/dialog.js";
import { h } from "../../lib/dom.js";
import { askType, declare, findType, renameMember, renameType, retypeMember, saveEdits } from "../typing.js";

/**
 * What a key was pressed on. `address` is what it acts on if `element` names nothing.
 * @typedef {{binary: string, listing: Listing, address: string, element: HTMLElement | null}} Spot
 */

/** @param {Spot} spot @param {string} target */
function listingAt({ binary, listing }, target) {
  const isKnown = target === listing.function || listing.instructions.some((it) => it.address === target);
  return isKnown
    ? listing
    : waitFor("Looking it up", (signal) => call("code_listing", { binary, target }, signal));
}

/** @param {Spot} spot */
async function named(spot) {
  const { listing, element } = spot;
  const { variable, type, address = spot.address } = element?.dataset ?? {};
  if (variable) {
    const edit = { target: listing.function ?? "", variable };
    return { name: element?.textContent ?? "", type, isFunction: false, edit };
  }
  const found = await listingAt(spot, address);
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
  const { binary, element } = spot;
  if (element?.dataset.member) return renameMember(binary, element);
  if (element?.dataset.record) return renameType(binary, element.dataset.record, element);
  // A name that is on the screen need not be waited for.
  const shown = element?.matches("a.name:not(.string, .keyword)") && (element.title || element.textContent);
  const { name, edit } = shown
    ? { name: shown, edit: { target: element?.dataset.address } }
    : await named(spot);
  const fields = [{ name: "value", label: "Name. Empty brings back the default", value: name }];
  ask(
    { title: ["Rename ", h("code", "", name)], fields, action: "Save", near: element },
    async ({ value }) => {
      if (value !== name) await saveEdits(binary, { edits: [{ action: "rename", ...edit, value }] });
    },
  );
}

/** @param {Spot} spot */
export async function retype(spot) {
  const { binary, element } = spot;
  const { member, record } = element?.dataset ?? {};
  if (element && member) return retypeMember(binary, element);
  if (record) return declare(binary, await waitFor("Reading the type", (it) => findType(binary, record, it)));
  const { name, type, isFunction, edit } = await named(spot);
  const field = {
    ...(isFunction ? { label: "A C prototype", rows: 2 } : { label: "A C type" }),
    value: type ?? "",
  };
  askType(binary, { name, key: Object.values(edit).join("/"), near: element, field }, (value) =>
    isFunction && value.trim()
      ? { functions: [{ at: edit.target, is: value }] }
      : { edits: [{ action: "retype", ...edit, value }] },
  );
}

/**
 * The comment at an address, which in code is moved to the start of its instruction.
 * @param {Listing} listing @param {string} at
 */
function commentIn(listing, at) {
  const own = instructionAround(listing, at);
  const target = own?.address ?? at;
  const isWhole = target === (listing.function ?? listing.address);
  return { target, isWhole, text: (isWhole ? listing.comment : own?.comment) ?? "" };
}

/** @param {Listing} listing @param {string} at */
export function instructionAround({ instructions }, at) {
  const wanted = BigInt(at);
  const holds = (/** @type {Instruction} */ it) =>
    BigInt(it.address) <= wanted && wanted < BigInt(it.address) + BigInt(it.bytes.length / 2);
  return instructions.find((it) => it.address === at) ?? instructions.findLast(holds);
}

/** @param {Spot} spot */
export async function comment(spot) {
  const { binary, address, element } = spot;
  const listing = await listingAt(spot, address);
  const { target, isWhole, text } = commentIn(listing, address);
  const title =
    isWhole && listing.function
      ? ["Comment on ", h("code", "", listing.name)]
      : ["Comment at ", h("code", "", target)];
  const fields = [
    { name: "value", label: "Shift+Enter starts a line. Empty removes it", value: text, rows: 3 },
  ];
  let seen = text;
  ask(
    { title, fields, action: "Save", near: element, draft: `${binary}/comment/${target}` },
    async ({ value }) => {
      if (value === text) return;
      const before = seen;
      seen = commentIn(await call("code_listing", { binary, target }), target).text;
      if (seen !== before && seen !== "") {
        const message = `someone has written here since you began: ${seen}`;
        throw new Refusal({ code: "conflict", message, hint: "save again to replace it with your text" });
      }
      await saveEdits(binary, { edits: [{ action: "comment", target, value }] });
    },
  );
}
