// The code browser: the lists, a place in one of its modes, and its neighbours.

import { call } from "../../lib/api.js";
import { button, fill, h, kbd } from "../../lib/dom.js";
import { amend, back, codeLink, current, go, link } from "../../lib/route.js";
import { attempt, coalesced, empty, load, toast } from "../../lib/states.js";
import { undo } from "../history.js";
import { patchAt } from "../patches.js";
import { Cursor } from "./cursor.js";
import { comment, instructionAround, rename, retype } from "./edits.js";
import { showCallTargets } from "./lines.js";
import { MODES, sceneOf } from "./modes.js";
import { listReferences, listUses, neighbours } from "./references.js";
import { sidebar } from "./sidebar.js";
import { verdictOn } from "./verdict.js";

/** Where the reader last was in each binary. @type {Map<string, string>} */
const places = new Map();

/**
 * Of a line's instructions, the one with a comment, else the last that names a thing. A line that has none, such as an
 * `else`, stands for the next that has. The heading stands for the function.
 * @param {Listing} listing @param {number} number
 */
function addressOfLine({ lines, instructions, function: entry, address }, number) {
  const isComment = (/** @type {Part[]} */ parts) => parts[0]?.text.trimStart().startsWith("//");
  const heading = lines.findIndex((parts) => !isComment(parts) && parts.some((it) => it.address === entry));
  const linesOf = (/** @type {Instruction} */ it) => [it.line ?? -1, ...(it.other_lines ?? [])];
  const numbers = Int32Array.from(instructions.flatMap(linesOf).filter((it) => it > heading)).sort();
  const nearest = number > heading ? (numbers.find((it) => it >= number) ?? numbers.at(-1)) : undefined;
  const own = instructions.filter((it) => linesOf(it).includes(nearest ?? -2));
  const inner = own.filter((it) => it.address !== entry);
  const best =
    inner.find((it) => it.comment) ?? inner.findLast((it) => it.mentions.length > 0) ?? inner.at(-1);
  return best?.address ?? entry ?? address;
}

/**
 * The line of C that an address of the page names: by its number, or by its text if the instruction's own line has another.
 * A hit of a search in a declaration or in a copied block has no instruction of its own.
 * @param {Listing} listing @param {string} at @param {URLSearchParams} query
 */
function lineAsked(listing, at, query) {
  const wanted = query.get("reads");
  if (!wanted) return query.get("line");
  const reads = (/** @type {Part[] | undefined} */ parts) =>
    parts
      ?.map((it) => it.text)
      .join("")
      .includes(wanted);
  const own = instructionAround(listing, at)?.line ?? -1;
  const found = reads(listing.lines[own]) ? own : listing.lines.findIndex(reads);
  return found < 0 ? null : `${found}`;
}

/** @param {URLSearchParams} query */
function modeOf(query) {
  return MODES.find((it) => query.has(it.name))?.name ?? "text";
}

/** @type {ViewMaker} */
export function code({ id: binary, program }, signal) {
  const lists = sidebar(binary, signal);
  const isManaged = ["cil", "dalvik", "jvm"].includes(program?.arch ?? "");
  const [toolbar, stage, verdict, around] = [
    h("div", "toolbar"),
    h("div", "stage"),
    h("div", "checked"),
    h("aside", "around"),
  ];
  /** @type {Listing | undefined} */
  let listing;
  /** @type {import("./modes.js").Scene | undefined} */
  let scene;
  let [mode, isStarted, isLoading] = ["text", false, false];

  /**
   * The address that was gone to, until the cursor is moved: a line has several. In hex, it is the selected byte's, and null
   * if that is not loaded.
   * @type {string | null | undefined}
   */
  let exact;

  const address = () => {
    const { at, object, line } = cursor.line?.dataset ?? {};
    return exact ?? at ?? object ?? (listing ? addressOfLine(listing, Number(line)) : "");
  };
  /** A line of C that is not its address's own is named too, so that Back comes to the same line. */
  const settle = () => {
    const at = address();
    const { line, at: isInstruction } = cursor.line?.dataset ?? {};
    const usual = at === listing?.function ? undefined : listing && instructionAround(listing, at)?.line;
    const isOther = line && !isInstruction && Number(line) !== usual && !exact;
    if (mode !== "calls") amend(codeLink(binary, at, { line: isOther ? line : undefined }));
    places.set(binary, mode === "calls" ? (listing?.address ?? at) : at);
  };
  const cursor = new Cursor(stage, () => {
    exact = undefined;
    settle();
  });
  /** @param {string | null} at */
  const movedInHex = (at) => {
    exact = at;
    if (at) settle();
    toolbar.querySelector("code")?.replaceChildren(at ?? "not loaded");
  };

  /** @param {string} selector */
  const find = (selector) => /** @type {HTMLElement | null} */ (stage.querySelector(selector));
  /** The line of an instruction, or the row of data, that holds an address. @param {string} at */
  const lineAround = (at) => {
    const start = listing && instructionAround(listing, at)?.address;
    const rows = /** @type {HTMLElement[]} */ ([...stage.querySelectorAll("[data-size]")]);
    return (
      find(`[data-at="${start ?? at}"]`) ??
      rows.findLast((it) => BigInt(it.dataset.at ?? 0) <= BigInt(at)) ??
      null
    );
  };
  const focus = () => {
    const target = scene?.hex?.element ?? cursor.line?.closest(".pane") ?? find(".pane");
    if (target instanceof HTMLElement) target.focus({ preventScroll: true });
  };

  /** @param {string} at @param {string | null} number the line of C, if it is not the address's own */
  const arrive = (at, number) => {
    const own = lineAround(mode === "calls" ? (listing?.function ?? at) : at);
    const ofC = (/** @type {unknown} */ it) => find(`.source [data-line="${Number(it)}"]`);
    const heading = listing?.lines.findIndex((parts) => parts.some((it) => it.address === listing?.function));
    const asked = number === null ? null : ofC(number);
    const source = ofC(at === listing?.function ? heading : own?.dataset.line);
    const staysInAssembly = cursor.line?.isConnected && cursor.line.dataset.at;
    cursor.select(asked ?? (staysInAssembly ? own : source) ?? own, null, "center");
    own?.classList.add("related");
    exact = asked ? undefined : at;
    settle();
    if (!document.activeElement?.matches("input, .lists .virtual")) focus();
  };

  const nextWarning = () => {
    const all = listing?.warning_lines ?? [];
    const number = all.find((it) => it > Number(cursor.line?.dataset.line ?? -1)) ?? all[0];
    if (number === undefined || !listing) return toast("This function has no warning.");
    go(link([binary, "code", addressOfLine(listing, number)], { line: `${number}` }));
  };

  /** What takes longer than the text, and follows it. @param {Listing} fresh */
  const showAround = (fresh) => {
    around.hidden = mode === "hex";
    load(around, signal, null, async (own) => {
      const { content, outgoing } = await neighbours(binary, fresh, scene?.subject?.address, own);
      if (listing === fresh) showCallTargets(stage, binary, fresh, outgoing);
      return content;
    });
    verdict.hidden = !fresh.function || fresh.decompile_error !== null || mode !== "text" || isManaged;
    if (!verdict.hidden) load(verdict, signal, null, (own) => verdictOn(binary, fresh, nextWarning, own));
  };

  /** @param {string} target @param {boolean} isRefresh */
  const open = (target, isRefresh) =>
    load(stage, signal, isRefresh ? null : "Decompiling", async (own) => {
      isLoading = !isRefresh;
      const old = listing;
      if (!isRefresh) listing = undefined;
      try {
        const fresh = await call("code_listing", { binary, target }, own);
        const isSame =
          isRefresh && JSON.stringify({ ...fresh, address: old?.address }) === JSON.stringify(old);
        if (old && isRefresh && (scene?.hex || (isSame && old.function && mode === "text"))) {
          scene?.hex?.refresh();
          return showAround(old);
        }
        const { query } = current();
        const made = await sceneOf(binary, fresh, query, own, { moved: movedInHex, signal });
        own.throwIfAborted();
        const [restore, hadFocus] = [isRefresh && cursor.remember(), stage.contains(document.activeElement)];
        [listing, scene] = [fresh, made];
        fill(stage, made.content);
        if (!isRefresh) verdict.replaceChildren();
        showToolbar(fresh);
        showAround(fresh);
        if (!restore) arrive(fresh.address, lineAsked(fresh, fresh.address, query));
        else restore();
        if (restore && hadFocus) focus();
        attempt(() => lists.select(fresh.function ?? ""));
      } catch (error) {
        if (own.aborted) throw error;
        // Nothing of the last place may seem to be about this one.
        [listing, scene, verdict.hidden] = [undefined, undefined, true];
        toolbar.replaceChildren();
        load(around, signal, null, async () => []);
        attempt(() => lists.select(""));
        throw error;
      } finally {
        isLoading &&= own.aborted;
      }
    });

  /** @param {(spot: import("./edits.js").Spot) => unknown} deed @param {boolean} [isOfLine] */
  const on = (deed, isOfLine) => () => {
    if (!listing) return;
    if (exact === null) return toast("This byte is not loaded into memory, so it has no address.");
    const line = scene?.hex ? find(".selected") : cursor.line;
    const whole = scene?.hex ? address() : (listing.function ?? scene?.subject?.address ?? listing.address);
    const element = isOfLine || scene?.hex ? line : (cursor.name ?? toolbar.querySelector("h1"));
    const spot = { binary, listing, element, address: isOfLine ? address() : whole };
    attempt(async () => deed(spot));
  };
  /** @param {string} wanted */
  const switchTo = (wanted) => () => {
    const name = wanted === mode ? "text" : wanted;
    if (listing) go(link([binary, "code", address()], name === "text" ? {} : { [name]: "1" }));
  };
  const follow = () => {
    const { member } = cursor.name?.dataset ?? {};
    const { activeElement: focused } = document;
    if (focused instanceof HTMLAnchorElement && !stage.contains(focused)) focused.click();
    else if (member) go(link([binary, "types", ...member.split(/\.(?=[^.]*$)/)]));
    else cursor.name?.click();
  };
  const keys = {
    n: on(rename),
    y: on(retype),
    ";": on(comment, true),
    x: on(({ listing, element, address: whole }) => {
      const { address: other, member, variable, record } = element?.dataset ?? {};
      if (variable) listUses(binary, listing, variable, addressOfLine);
      else if (record) go(link([binary, "types", record]));
      else if (member ?? other)
        listReferences(binary, member ?? other ?? "", member ?? element?.textContent ?? "");
      else listReferences(binary, whole, scene?.hex ? whole : (scene?.subject?.name ?? listing.name));
    }),
    p: on(
      ({ listing, element, address }) =>
        patchAt(binary, address, element, instructionAround(listing, address)?.text),
      true,
    ),
    u: () => undo(binary),
    w: nextWarning,
    " ": () => switchTo(mode === "text" ? "graph" : "text")(),
    c: switchTo("calls"),
    k: switchTo("frame"),
    h: switchTo("hex"),
    f: () => scene?.graph?.fit(),
    "+": () => scene?.graph?.zoom(1.25),
    "=": () => scene?.graph?.zoom(1.25),
    "-": () => scene?.graph?.zoom(0.8),
    Escape: back,
    Enter: follow,
    ArrowUp: () => cursor.byLine(-1),
    ArrowDown: () => cursor.byLine(1),
    ArrowLeft: () => cursor.byName(-1),
    ArrowRight: () => cursor.byName(1),
  };

  /** @param {Listing} it */
  const showToolbar = ({ name: own, provider, function: entry, address: at }) => {
    const { name = own, address: start = entry ?? at } = scene?.subject ?? {};
    const shown = entry || mode === "hex" ? mode : "text";
    const modes = MODES.filter(
      (it) => (entry || !("needsFunction" in it)) && !(isManaged && "needsNative" in it),
    ).map((it) =>
      h(
        "button",
        { type: "button", title: it.key, "aria-pressed": `${it.name === shown}`, onclick: switchTo(it.name) },
        it.label,
      ),
    );
    fill(
      toolbar,
      h("h1", { title: name }, scene?.hex ? "The file" : name),
      h("code", "note", scene?.hex ? at : start),
      provider && h("a", { href: codeLink(provider.binary, provider.address) }, `in ${provider.file_name}`),
      h("span", "grow"),
      h(
        "span",
        "edits",
        button(["Rename", kbd("N")], keys.n, "quiet"),
        button(["Type", kbd("Y")], keys.y, "quiet"),
        button(["Comment", kbd(";")], keys[";"], "quiet"),
        button(["Refs", kbd("X")], keys.x, "quiet"),
        button(["Patch", kbd("P")], keys.p, "quiet"),
      ),
      h("span", "modes", modes),
    );
  };

  /** @param {Route} route */
  const show = async ({ parts, query }) => {
    if (!isStarted || query.has("list")) lists.choose(query.get("list"));
    const before = mode;
    [isStarted, mode] = [true, modeOf(query)];
    if (mode !== before) lists.redraw();
    const first = async () =>
      (await call("list_functions", { binary, limit: 1 }, signal).catch(() => null))?.items[0]?.address;
    const target = parts[0] || places.get(binary) || program?.main || program?.entry || (await first());
    if (!target) return fill(stage, empty("No function was found in this file"));
    const isOnStage = before === mode && ["text", "graph"].includes(mode);
    if (isOnStage && listing?.instructions.some((it) => it.address === target))
      return arrive(target, lineAsked(listing, target, query));
    open(target, false);
  };
  const refresh = coalesced(async () => {
    lists.refresh();
    if (listing && !isLoading) await open(listing.function ?? listing.address, true);
    else if (!isLoading) show(current());
  });
  // The name of what is shown leads nowhere, so a click only selects it.
  stage.addEventListener("click", (event) => {
    const own = mode === "calls" ? undefined : (listing?.function ?? scene?.subject?.address);
    if (own && event.target instanceof HTMLElement && event.target.dataset.address === own)
      event.preventDefault();
  });
  stage.addEventListener("dblclick", () => cursor.name?.dataset.member && follow());
  const element = h("div", "browser", lists.element, h("div", "centre", toolbar, stage, verdict), around);
  return { element, show, keys, hear: (news) => ["change", "ready"].includes(news.event) && refresh() };
}
