// Patches, each before and after.

import { call } from "../lib/api.js";
import { ask, forgetDraft } from "../lib/dialog.js";
import { compared, sideBySide } from "../lib/diff.js";
import { badge, button, card, entry, fill, h, kbd } from "../lib/dom.js";
import { plural, time } from "../lib/format.js";
import { current, go, link } from "../lib/route.js";
import { attempt, empty, load, sentence, toast } from "../lib/states.js";
import { undo } from "./history.js";
import { saved } from "./transfer.js";

const DIFFERENCES_SHOWN = 3;

/** @param {Versions} versions */
function beforeAndAfter({ before, after }) {
  /** @param {string} title @param {(version: Version) => string[]} lines */
  const part = (title, lines) => {
    const all = compared(lines(before), lines(after));
    return all.length > 0 && card(title, null, sideBySide(all, ["Before", "After"]));
  };
  const hasCode = after.assembly.length > 0;
  return [
    part(hasCode ? "Instructions" : "Bytes", (it) =>
      hasCode ? it.assembly : (it.bytes.match(/.{1,32}/g) ?? []),
    ),
    part("C", (it) => it.c?.split("\n") ?? []),
  ];
}

/** @param {NonNullable<Previewed["comparison"]>} comparison */
function emulated({ inputs, same, different, differences, not_run, skipped_calls }) {
  const ran = same + different;
  const causes = Object.entries(not_run).map(([cause, number]) => `${plural(number, "input")}: ${cause}`);
  /** @param {string} tone @param {string} label @param {Child[]} text */
  const row = (tone, label, ...text) => h("p", "finding", badge(tone, label), h("span", "", text));
  return [
    ran > 0
      ? row("info", "emulated", `${different} of the ${ran} inputs that ran give another outcome`)
      : row("warning", "not run", `None of the ${inputs} inputs ran, so nothing was compared`),
    differences
      .slice(0, DIFFERENCES_SHOWN)
      .map((it) =>
        row(
          "info",
          "differs",
          h("code", "", `(${it.arguments.join(", ")})`),
          ` ${it.what}: ${it.old} → ${it.new}`,
        ),
      ),
    causes.length > 0 && row("warning", "not run", causes.join("; ")),
    skipped_calls.length > 0 && row("info", "skipped", `Calls of ${skipped_calls.join(", ")}`),
  ];
}

/** @param {string} binary @param {Previewed} previewed @param {{applied: () => void, again: () => void}} then */
function review(binary, previewed, { applied, again }) {
  const { preview, comparison } = previewed;
  const checks = previewed.checks.map((it) => h("p", "finding", badge(it.status), sentence(it.detail)));
  const note = h(
    "div",
    "stack",
    card("Checks", null, checks, comparison && emulated(comparison)),
    beforeAndAfter(previewed),
  );
  const change = () => {
    box.close();
    again();
  };
  const box = ask(
    {
      more: button("Change it", change),
      title: preview ? "Nothing has changed yet" : "A check blocks this patch",
      note,
      action: preview ? "Apply" : "Close",
      kind: "vast",
    },
    async () => {
      if (!preview) return;
      const { patch } = await call("apply_patch", { binary, preview });
      applied();
      go(link([binary, "patches", patch]));
    },
  );
}

/** @param {string} binary @param {string} target @param {Element | null} near @param {string} [instruction] what is there now */
export function patchAt(binary, target, near, instruction) {
  const draft = `${binary}/patch/${target}`;
  const fields = [
    { name: "kind", label: "Kind", options: ["assembly", "bytes", "function", "inject"] },
    { name: "source", label: "Assembly, hex or C. Shift+Enter starts a line", rows: 4 },
    { name: "reason", label: "Why" },
  ];
  const title = `Patch at ${target}`;
  ask(
    {
      title,
      note: instruction && h("code", "", instruction),
      fields,
      action: "Preview",
      near,
      draft,
      outlives: true,
    },
    async (values) => {
      const previewed = await call("preview_patch", { binary, target, ...values });
      review(binary, previewed, {
        applied: () => forgetDraft(draft),
        again: () => patchAt(binary, target, near, instruction),
      });
    },
  );
}

/** @type {ViewMaker} */
export function patches({ id: binary }, signal) {
  const [list, detail] = [h("aside", "side"), h("div", "detail stack")];
  /** @param {Route} route */
  const show = ({ parts }) =>
    load(detail, signal, "Reading both versions", async (signal) => {
      const all = (await call("list_patches", { binary }, signal)).items.reverse();
      const own = parts[0] ? all.find((it) => it.patch === parts[0]) : all[0];
      const successor = (/** @type {Patch} */ it) => all.find((other) => other.change === it.ended_by);
      const ending = (/** @type {Patch} */ it) => (successor(it) ? "replaced" : "undone");
      const download = () =>
        attempt(async () => toast(saved(await call("download", { binary, format: "binary" }))));
      const row = (/** @type {Patch} */ it) =>
        entry(
          link([binary, "patches", it.patch]),
          it === own,
          h("span", "grow", h("code", "", it.function ?? it.address), h("small", "", it.reason || it.kind)),
          it.ended_by && badge("undone", ending(it)),
        );
      fill(list, h("h3", "", "Patches"), all.map(row));
      list.hidden = all.length === 0;
      if (!own && parts[0]) return empty("There is no such patch", h("code", "", parts[0]));
      if (!own)
        return empty(
          "Nothing has been patched",
          "Select an instruction in the code, and press ",
          kbd("P"),
          ". The file itself is never changed.",
        );
      const heading = h(
        "div",
        "heading",
        h(
          "div",
          "grow",
          h("h1", "", own.reason || `A patch of ${own.function ?? own.address}`),
          h(
            "p",
            "note",
            `${own.kind} at `,
            h("a", { href: link([binary, "code", own.address]) }, own.address),
            `, by ${own.author}, `,
            time(own.time),
          ),
        ),
        own.ended_by
          ? badge("undone", `${ending(own)} by change #${own.ended_by}`)
          : [
              button("Undo", () => undo(binary, own.change)),
              button("Download the patched file", download, "primary"),
            ],
      );
      return [
        heading,
        card("Source", null, h("pre", "", own.source)),
        beforeAndAfter(await call("show_patch", { binary, patch: own.patch }, signal)),
      ];
    });
  return {
    element: h("div", "split", list, detail),
    show,
    hear: (news) => news.event === "change" && show(current()),
  };
}
