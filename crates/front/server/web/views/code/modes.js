// The ways in which a place can be shown. Each fetches all that it needs, and gives what goes on the stage.

import { call } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { chunked } from "../../lib/lazy.js";
import { empty, failure } from "../../lib/states.js";
import { Graph } from "./canvas.js";
import { dataObject, stackFrame } from "./data.js";
import { callGraph, flowGraph } from "./graphs.js";
import { HexView } from "./hex.js";
import { instructionLines, sourceLines } from "./lines.js";

/** Each but the text has its name in the address. */
export const MODES = /** @type {const} */ ([
  { name: "text", label: "Text", key: "Space" },
  { name: "graph", label: "Graph", key: "Space", needsFunction: true },
  { name: "calls", label: "Calls", key: "C", needsFunction: true },
  { name: "frame", label: "Frame", key: "K", needsFunction: true, needsNative: true },
  { name: "hex", label: "Hex", key: "H" },
]);

/**
 * `subject` is the object of data that is shown.
 * @typedef {{content: Child, graph?: Graph, hex?: HexView, subject?: {name: string, address: string}}} Scene
 */

/** @param {string} kind @param {string} label @param {Child[]} content */
function pane(kind, label, ...content) {
  return h("div", { class: `pane ${kind}`, tabindex: 0, role: "region", "aria-label": label }, content);
}

/** @param {Graph | HTMLElement} made @returns {Scene} */
function ofGraph(made) {
  return made instanceof Graph ? { content: made.element, graph: made } : { content: made };
}

/**
 * @param {string} binary @param {Listing} listing @param {URLSearchParams} query @param {AbortSignal} signal
 * @param {{moved: (address: string | null) => void, signal: AbortSignal}} view for a scene that goes on fetching
 * @returns {Promise<Scene>}
 */
export async function sceneOf(binary, listing, query, signal, view) {
  const { function: entry, address, decompile_error: error } = listing;
  if (query.has("hex")) {
    const { file_offset: offset } = await call("convert", { binary, value: address }, signal);
    if (!offset)
      return { content: empty("This address has no bytes in the file", "H goes back to the text.") };
    const hex = new HexView(binary, Number(offset), view.signal, view.moved);
    return { content: hex.element, hex };
  }
  // A managed class comes with lines of its own.
  if (!entry && listing.lines.length > 0)
    return { content: pane("data", "Class", chunked(sourceLines(binary, listing))) };
  if (!entry) {
    const { content, ...subject } = await dataObject(binary, address, signal);
    const isWhole = subject.type?.startsWith("char") && !listing.string?.includes("\n");
    const text = listing.string && !isWhole && h("pre", "string", listing.string);
    return { content: pane("data", "Data", text, content), subject };
  }
  if (query.has("graph")) return ofGraph(await flowGraph(binary, listing, signal));
  if (query.has("calls")) return ofGraph(await callGraph(binary, listing, query.get("calls"), signal));
  if (query.has("frame"))
    return { content: pane("frame", "Stack frame", await stackFrame(binary, entry, signal)) };
  // Those of managed code are not among its lines.
  const warnings =
    listing.warning_lines.length > 0 ? [] : listing.warnings.map((it) => h("p", "warning", it.message));
  return {
    content: [
      pane(
        "source",
        "Decompiled code",
        warnings,
        error ? failure(error) : chunked(sourceLines(binary, listing)),
      ),
      pane("assembly", "Disassembly", chunked(instructionLines(binary, listing))),
    ],
  };
}
