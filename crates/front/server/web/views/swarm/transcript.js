// What one agent was told, thought, said and called. Steps are added as they come.

import { call } from "../../lib/api.js";
import { append, badge, fill, h, update } from "../../lib/dom.js";
import { count } from "../../lib/format.js";
import { attempt, coalesced, empty, loading } from "../../lib/states.js";
import { linked } from "../../lib/text.js";
import { doing } from "./tree.js";

/** @param {string} binary @param {Step} step */
function drawn(binary, { kind, text = "", thinking, flaw, call: made, outcome, how, value }) {
  /** @param {string} tone @param {Child} summary @param {Child} body */
  const folded = (tone, summary, body) => h("details", `step ${tone}`, h("summary", "", summary), body);
  if (made && outcome) {
    const input = JSON.stringify(made.arguments);
    const id = /** @type {{call?: string} | null} */ (outcome.data)?.call;
    const summary = [
      h("strong", "", made.name),
      h("code", "grow", input.slice(0, 300)),
      outcome.is_error && badge("failed"),
      id && badge("info", id),
    ];
    return folded("call", summary, [
      input.length > 60 && h("pre", "note", JSON.stringify(made.arguments, null, 2)),
      h("pre", "", linked(binary, outcome.text)),
    ]);
  }
  if (kind === "replied") {
    return [
      thinking && h("p", "prose thinking", linked(binary, thinking)),
      flaw
        ? h("p", "warning", `A reply was discarded: ${flaw}`)
        : text.trim() && h("p", "prose", linked(binary, text)),
    ];
  }
  if (kind === "ended")
    return (how === "failed" || how === "rejected") && h("p", "warning", `It failed: ${value}`);
  const label = kind === "compacted" ? "Starts again from" : "Is told";
  return folded(
    "told",
    [h("strong", "", label), h("span", "grow", text.trim().split("\n")[0].slice(0, 300))],
    h("pre", "", linked(binary, text)),
  );
}

/**
 * @param {HTMLElement} pane @param {string} binary @param {string} run @param {string} agent @param {AbortSignal} signal
 * @returns {(status: RunStatus) => void}
 */
export function transcript(pane, binary, run, agent, signal) {
  const [heading, steps, foot] = [h("div", "heading"), h("div", "timeline"), h("div")];
  fill(pane, heading, steps, foot);
  let shown = 0;
  const extend = async () => {
    const { items } = await call("transcript", { binary, run, agent, cursor: `@${shown}` }, signal);
    const isFollowing = shown > 0 && pane.scrollTop + pane.clientHeight >= pane.scrollHeight - 40;
    shown += items.length;
    append(
      steps,
      items.map((it) => drawn(binary, it)),
    );
    if (isFollowing) pane.scrollTop = pane.scrollHeight;
  };
  const catchUp = coalesced(() => attempt(extend), 0);
  return ({ agents }) => {
    const own = agents.find((it) => it.name === agent);
    if (!own) return fill(foot, empty("This run has no such agent"));
    update(heading, own, () => [
      h("h2", "grow", agent),
      h("span", "note", `${count(own.total_tokens)} tokens`),
      badge(own.standing ?? own.state),
    ]);
    update(foot, doing(own), () => own.state === "running" && loading(doing(own)));
    if (own.steps > shown) catchUp();
  };
}
