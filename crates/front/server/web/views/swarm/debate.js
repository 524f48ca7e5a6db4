// A debate as a thread, in which the analyst can rule.

import { call } from "../../lib/api.js";
import { ask } from "../../lib/dialog.js";
import { badge, button, h } from "../../lib/dom.js";
import { link } from "../../lib/route.js";
import { loading, sentence } from "../../lib/states.js";
import { linked } from "../../lib/text.js";
import { citations } from "./answers.js";

const SETTLED = new Map([
  ["agreement", "agreed"],
  ["ruling", "ruled by the orchestrator"],
  ["analyst", "ruled by the analyst"],
]);

/** @param {string} binary @param {string} run @param {Debate} debate @param {number} index */
function item(binary, run, debate, index) {
  const [{ thing, opening, value, settled_by: how }, address] = [
    debate.items[index],
    debate.addresses[index],
  ];
  /** @param {string} proposed */
  const rule = (proposed) => {
    const fields = [
      { name: "value", label: "Value", value: proposed, rows: proposed.includes("\n") ? 6 : undefined },
      { name: "reason", label: "Why, for the record" },
    ];
    const note = "It lands as your own edit, and ends the debate on this item.";
    ask(
      {
        title: `Rule on the ${thing}`,
        note,
        fields,
        action: "Rule",
        draft: `${run}/${debate.name}/${index}`,
      },
      (values) => call("rule_on_debate", { binary, run, debate: debate.name, item: index + 1, ...values }),
    );
  };
  const sides = opening.map((it, side) =>
    h(
      "div",
      { class: "position", "data-side": side % 2 },
      h("small", "", it.agent),
      h("pre", "", it.value || "(none)"),
      button("Rule for this", () => rule(it.value)),
    ),
  );
  const standing = SETTLED.get(how ?? "") ?? (debate.is_over ? "left as it was" : "");
  return h(
    "section",
    "card",
    h(
      "h2",
      "",
      sentence(thing),
      address && h("a", { class: "note", href: link([binary, "code", address]) }, "see the code"),
      h("span", "grow"),
      button("Rule otherwise", () => rule(value)),
    ),
    h("div", "positions", sides),
    standing && h("p", "finding outcome", badge("finished", standing), h("code", "grow", value || "(none)")),
  );
}

/** @param {string} binary @param {RunStatus} status @param {Debate} debate */
export function thread(binary, { run, state }, debate) {
  const sides = debate.items[0].opening.map((it) => it.agent);
  const statements = debate.statements.map((it) => {
    const values = it.values.map((own) =>
      h("code", "proposal", debate.items.length > 1 && `${own.item}. `, own.value),
    );
    const side = sides.includes(it.agent) ? `${sides.indexOf(it.agent) % 2}` : "judge";
    return h(
      "article",
      { class: "statement", "data-side": side },
      h("header", "", h("strong", "", it.agent), "proposes", values),
      h("p", "prose", linked(binary, it.reasoning)),
      citations(binary, run, it.evidence),
    );
  });
  const rulings = debate.rulings.map((it) =>
    h(
      "article",
      { class: "statement", "data-side": "judge" },
      h("header", "", h("strong", "", it.author), "rules", h("code", "proposal", it.value)),
      it.reason && h("p", "prose", it.reason),
    ),
  );
  const goesOn = state === "running" && !debate.is_over && debate.items.some((it) => !it.settled_by);
  return [
    debate.items.map((_, index) => item(binary, run, debate, index)),
    statements,
    rulings,
    goesOn && loading("Waiting for the next statement"),
  ];
}
