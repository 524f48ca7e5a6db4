// What a run has found, and the recorded calls that its claims cite.

import { call } from "../../lib/api.js";
import { badge, card, h } from "../../lib/dom.js";
import { link } from "../../lib/route.js";
import { empty, loading } from "../../lib/states.js";
import { linked, marked } from "../../lib/text.js";
import { citedCall } from "../evidence.js";
import { change } from "../history.js";

/** @param {string} binary @param {string} run @param {Citation[]} evidence */
export function citations(binary, run, evidence) {
  return evidence.map((it) =>
    h(
      "a",
      { class: "quote", href: link([binary, "swarm", run], { ...it }) },
      badge("info", it.call),
      h("code", "", it.quote),
    ),
  );
}

/** @param {string} binary @param {string} run @param {Citation} citation @param {AbortSignal} signal */
export async function citedResult(binary, run, citation, signal) {
  const [step] = (await call("transcript", { binary, run, call: citation.call }, signal)).items;
  if (!step?.call || !step.outcome) return empty("This run made no such call");
  const result = marked(step.outcome.text.replace(/^.*\n/, ""), citation.quote, (it) => linked(binary, it));
  const by = h(
    "p",
    "note",
    "Called by ",
    h("a", { href: link([binary, "swarm", run], { agent: step.agent }) }, step.agent),
    ". This is the result as the agent saw it.",
  );
  return [
    by,
    citedCall({ id: citation.call, tool: step.call.name, arguments: step.call.arguments }, result, [
      "The quote is in the record",
      "The quote is not in the record",
    ]),
  ];
}

/** @param {string} binary @param {RunStatus} status */
export function answers(binary, { run, state, exchanges }) {
  const isAtWork = ["running", "stopping"].includes(state);
  return exchanges.map(({ question, answer }, index) => {
    const title = index > 0 && h("h2", "", question);
    if (!answer) return [title, isAtWork ? loading("The agents are at work") : empty("There is no answer")];
    const claims = answer.claims.map((it) =>
      h("div", "assertion", h("p", "", it.claim), citations(binary, run, it.evidence)),
    );
    const unsupported = answer.unsupported.map((it) => h("p", "finding", badge("failed", "unsupported"), it));
    const none = claims.length + unsupported.length === 0 && h("p", "finding note", "It cites no evidence.");
    return [
      title,
      h("p", "prose answer", linked(binary, answer.text)),
      card("Claims, with their quotes checked", claims.length, claims, unsupported, none),
    ];
  });
}

/**
 * What a run that documents has come to.
 * @param {string} binary @param {RunStatus} status @param {AbortSignal} signal
 */
export async function latestEdits(binary, { run, state }, signal) {
  const { items } = await call("history", { binary, filter: run, limit: 30 }, signal);
  if (items.length === 0)
    return state === "running" ? loading("Waiting for the first edit") : empty("It has made no edit");
  return [
    h("h3", "", "Its latest changes"),
    items.map((it) => change(binary, { ...it, run: null }, state === "undone")),
  ];
}
