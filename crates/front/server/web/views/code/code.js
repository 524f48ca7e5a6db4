// The code browser: the lists, a function as text or as a graph, and its neighbours.

import { call } from "../../lib/api.js";
import { button, fill, h, kbd } from "../../lib/dom.js";
import { amend, codeLink, current, go, link } from "../../lib/route.js";
import { attempt, coalesced, empty, failure, load } from "../../lib/states.js";
import { undo } from "../history.js";
import { patchAt } from "../patches.js";
import { Cursor } from "./cursor.js";
import { comment, rename, retype } from "./edits.js";
import { drawFlow, zoom } from "./flow.js";
import { dataLines, instructionLines, sourceLines } from "./lines.js";
import { listReferences, neighbours } from "./references.js";
import { sidebar } from "./sidebar.js";

const DATA_BYTES = 512;

/** Where the reader last was in each binary. @type {Map<string, string>} */
const places = new Map();

/** @param {string} kind @param {string} label @param {Child[]} content */
function pane(kind, label, ...content) {
  return h("div", { class: `pane ${kind}`, tabindex: 0, role: "region", "aria-label": label }, content);
}

/**
 * Fetches all that a place needs. Returns what draws it.
 * @param {string} binary @param {Listing} listing @param {boolean} isGraph @param {AbortSignal} signal
 * @returns {Promise<(stage: HTMLElement) => void>}
 */
async function prepare(binary, listing, isGraph, signal) {
  const { function: target, address, decompile_error: error } = listing;
  if (!target) {
    const read = () => call("read_memory", { binary, target: address, size: DATA_BYTES }, signal);
    // A managed class comes with lines of its own.
    const data =
      listing.lines.length > 0
        ? sourceLines(binary, listing)
        : await read().then((it) => dataLines(address, it.hex), failure);
    const about = [listing.type, listing.comment && `// ${listing.comment}`].map(
      (it) => it && h("p", "remark", it),
    );
    return (stage) =>
      fill(stage, pane("data", "Data", about, listing.string && h("pre", "string", listing.string), data));
  }
  const instructions = instructionLines(binary, listing);
  if (isGraph) {
    const [flow, graph] = [
      await call("graph", { binary, target, kind: "flow" }, signal),
      pane("graph", "Control flow"),
    ];
    return (stage) => {
      fill(stage, graph);
      drawFlow(graph, listing, instructions, flow);
    };
  }
  const warnings = listing.warnings.slice(0, 3).map((it) => h("p", "warning", it.message));
  const source = pane(
    "source",
    "Decompiled code",
    warnings,
    error ? failure(error) : sourceLines(binary, listing),
  );
  return (stage) => fill(stage, source, pane("assembly", "Disassembly", instructions));
}

/**
 * Of a line's instructions, the one with a comment, else the last that names a thing. A line that has none, such as an
 * `else`, stands for the next that has. The heading stands for the function.
 * @param {Listing} listing @param {number} number
 */
function addressOfLine({ lines, instructions, function: entry, address }, number) {
  const isComment = (/** @type {Part[]} */ parts) => parts[0]?.text.trimStart().startsWith("//");
  const heading = lines.findIndex((parts) => !isComment(parts) && parts.some((it) => it.address === entry));
  const numbers = instructions
    .map((it) => it.line ?? -1)
    .filter((it) => it > heading)
    .sort((a, b) => a - b);
  const nearest = number > heading ? (numbers.find((it) => it >= number) ?? numbers.at(-1)) : undefined;
  const own = instructions.filter((it) => it.line === nearest && it.address !== entry);
  const best = own.find((it) => it.comment) ?? own.findLast((it) => it.mentions.length > 0) ?? own.at(-1);
  return best?.address ?? entry ?? address;
}

/** @type {ViewMaker} */
export function code({ id: binary, program }, signal) {
  const [lists, toolbar, stage, around] = [
    sidebar(binary, signal),
    h("div", "toolbar"),
    h("div", "stage"),
    h("aside", "around"),
  ];
  /** @type {Listing | undefined} */
  let listing;
  let [isGraph, isStarted, isLoading] = [false, false, false];

  /** The address that was gone to, until the cursor is moved. A line of C has several. @type {string | undefined} */
  let arrivedAt;

  const address = () =>
    cursor.line?.dataset.at ??
    arrivedAt ??
    (listing ? addressOfLine(listing, Number(cursor.line?.dataset.line)) : "");
  const settle = (/** @type {string} */ at) => {
    amend(codeLink(binary, at));
    places.set(binary, at);
  };
  const cursor = new Cursor(stage, () => {
    arrivedAt = undefined;
    settle(address());
  });

  /** @param {string} at @param {ScrollLogicalPosition} block */
  const arrive = (at, block) => {
    const lines = /** @type {HTMLElement[]} */ ([...stage.querySelectorAll(".line")]);
    const own = listing?.instructions.findLast(
      (it) =>
        BigInt(it.address) <= BigInt(at) && BigInt(at) < BigInt(it.address) + BigInt(it.bytes.length / 2),
    );
    const instruction = lines.find((it) => it.dataset.at === (own?.address ?? at));
    const heading = lines.find((it) => !it.dataset.at && it.querySelector(".name"));
    const source =
      at === listing?.function
        ? heading
        : lines.find((it) => !it.dataset.at && it.dataset.line === instruction?.dataset.line);
    const line =
      (cursor.line?.isConnected && cursor.line.dataset.at ? instruction : source) ?? instruction ?? null;
    cursor.select(line, null, block);
    arrivedAt = own?.address;
    instruction?.classList.add("related");
    settle(at);
    if (!document.activeElement?.matches("input, .virtual"))
      /** @type {HTMLElement | null | undefined} */ (line?.closest(".pane"))?.focus({ preventScroll: true });
  };

  /** @param {string} target @param {boolean} isRefresh */
  const open = (target, isRefresh) =>
    load(stage, signal, isRefresh ? null : "Decompiling", async (own) => {
      isLoading = !isRefresh;
      const old = listing;
      if (!isRefresh) listing = undefined;
      const fresh = await call("code_listing", { binary, target }, own).finally(() => {
        isLoading &&= own.aborted;
      });
      load(around, signal, null, (it) => neighbours(binary, fresh, it));
      if (isRefresh && JSON.stringify({ ...fresh, address: old?.address }) === JSON.stringify(old)) return;
      const draw = await prepare(binary, fresh, isGraph, own);
      own.throwIfAborted();
      const [restore, hadFocus] = [isRefresh && cursor.remember(), stage.contains(document.activeElement)];
      listing = fresh;
      draw(stage);
      showToolbar(fresh);
      if (!restore) arrive(fresh.address, "center");
      else restore();
      if (restore && hadFocus)
        /** @type {HTMLElement | null | undefined} */ (cursor.line?.closest(".pane"))?.focus({
          preventScroll: true,
        });
      attempt(() => lists.select(fresh.function ?? ""));
    });

  /** @param {(spot: import("./edits.js").Spot) => unknown} deed @param {boolean} [isOfLine] */
  const on = (deed, isOfLine) => () => {
    const element = isOfLine ? cursor.line : (cursor.name ?? toolbar.querySelector("h1"));
    if (listing) attempt(async () => listing && deed({ binary, listing, element }));
  };
  const toggle = () =>
    listing?.function && go(link([binary, "code", address()], { graph: isGraph ? undefined : "1" }));
  const keys = {
    n: on(rename),
    y: on(retype),
    ";": on((spot) => comment(spot, address()), true),
    x: on(({ listing, element }) => {
      const other = element?.dataset.address;
      listReferences(
        binary,
        other ?? listing.function ?? listing.address,
        other ? (element?.textContent ?? "") : listing.name,
      );
    }),
    p: on(({ element }) => patchAt(binary, address(), element), true),
    u: () => undo(binary),
    " ": toggle,
    "+": () => zoom(stage.firstElementChild, 1.25),
    "=": () => zoom(stage.firstElementChild, 1.25),
    "-": () => zoom(stage.firstElementChild, 0.8),
    Escape: () => history.back(),
    Enter: () =>
      (document.activeElement instanceof HTMLAnchorElement && !stage.contains(document.activeElement)
        ? document.activeElement
        : cursor.name
      )?.click(),
    ArrowUp: () => cursor.byLine(-1),
    ArrowDown: () => cursor.byLine(1),
    ArrowLeft: () => cursor.byName(-1),
    ArrowRight: () => cursor.byName(1),
  };

  /** @param {Listing} it */
  const showToolbar = ({ name, provider, function: entry, address: at }) =>
    fill(
      toolbar,
      h("h1", { title: name }, name),
      h("code", "note", entry ?? at),
      provider && h("a", { href: codeLink(provider.binary, provider.address) }, `in ${provider.file_name}`),
      h("span", "grow"),
      button(["Rename", kbd("N")], keys.n, "quiet"),
      button(["Type", kbd("Y")], keys.y, "quiet"),
      button(["Comment", kbd(";")], keys[";"], "quiet"),
      button(["Refs", kbd("X")], keys.x, "quiet"),
      button(["Patch", kbd("P")], keys.p, "quiet"),
      entry && button([isGraph ? "Text" : "Graph", kbd("Space")], toggle),
    );

  /** @param {Route} route */
  const show = async ({ parts, query }) => {
    if (!isStarted || query.has("list")) lists.choose(query.get("list"));
    const wasGraph = isGraph;
    [isStarted, isGraph] = [true, query.has("graph")];
    const first = async () =>
      (await call("list_functions", { binary, limit: 1 }, signal).catch(() => null))?.items[0]?.address;
    const target = parts[0] || places.get(binary) || program?.main || program?.entry || (await first());
    if (!target) return fill(stage, empty("No function was found in this file"));
    if (wasGraph === isGraph && listing?.instructions.some((it) => it.address === target))
      return arrive(target, "center");
    open(target, false);
  };
  const refresh = coalesced(async () => {
    lists.refresh();
    if (listing && !isLoading) await open(listing.function ?? listing.address, true);
    else if (!isLoading) show(current());
  });
  // The function's own name leads nowhere, so a click only selects it.
  stage.addEventListener("click", (event) => {
    if (event.target instanceof HTMLElement && event.target.dataset.address === listing?.function)
      event.preventDefault();
  });
  const element = h("div", "browser", lists.element, h("div", "centre", toolbar, stage), around);
  return { element, show, keys, hear: (news) => ["change", "ready"].includes(news.event) && refresh() };
}
