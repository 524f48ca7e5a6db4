// A run's parts: its outcome, its debates, and who works for whom.

import { badge, entry, h } from "../../lib/dom.js";
import { count } from "../../lib/format.js";
import { link } from "../../lib/route.js";

/** Of those that have finished, only the latest are listed. */
const MAX_AGENTS = 400;

/** @param {Agent} agent */
export function doing({ state, calling, standing, turns }) {
  if (state === "running")
    return calling.length > 0 ? `calling ${[...new Set(calling)].join(", ")}` : "waiting for the model";
  return `${standing ?? state}, ${turns} ${turns === 1 ? "turn" : "turns"}`;
}

/** @param {string} binary @param {RunStatus} status @param {URLSearchParams} query */
export function tree(binary, { run, request, agents, debates }, query) {
  const href = (/** @type {Record<string, string>} */ part) => link([binary, "swarm", run], part);
  const listed = agents.filter((it, index) => it.state === "running" || index >= agents.length - MAX_AGENTS);
  const names = new Set(listed.map((it) => it.name));
  /** @param {Agent} agent */
  const parent = ({ name }) => {
    const steps = name.split("/");
    const above = steps.map((_, length) => steps.slice(0, length).join("/")).findLast((it) => names.has(it));
    return (
      above ??
      (request.question && name !== "orchestrator" && names.has("orchestrator") ? "orchestrator" : "")
    );
  };
  const children = Map.groupBy(listed, parent);
  /** @param {string} above @returns {Child} */
  const branch = (above) =>
    children.get(above)?.map((agent) => {
      const own = agent.name.split("/").at(-1);
      const label = agent.name.includes("/debate-") ? `${own}, debating` : own;
      const tone = agent.standing === "rejected" ? "failed" : agent.state;
      const row = entry(
        href({ agent: agent.name }),
        query.get("agent") === agent.name,
        h("span", { class: "dot", "data-tone": tone }),
        h("span", "grow", h("span", "", label), h("small", "", doing(agent))),
      );
      return h("li", "", row, children.has(agent.name) && h("ul", "", branch(agent.name)));
    });
  /** @param {Debate} it */
  const debate = (it) => {
    const isOpen = !it.is_over && it.items.some((item) => !item.settled_by);
    const sides = it.items[0].opening.map((side) => side.agent).join(" and ");
    return entry(
      href({ debate: it.name }),
      query.get("debate") === it.name,
      h("span", "grow", h("span", "", it.items[0].thing), h("small", "", sides)),
      isOpen && badge("running", "open"),
    );
  };
  return [
    entry(href({}), query.size === 0, request.question ? "Answer" : "Edits"),
    debates.length > 0 && [
      h("h3", "", "Debates", h("span", "count", count(debates.length))),
      debates.slice(-MAX_AGENTS).map(debate),
    ],
    h("h3", "", "Agents", h("span", "count", count(agents.length))),
    h("ul", "", branch("")),
    listed.length < agents.length && h("p", "note", "`reswarm transcript` has the earlier ones."),
  ];
}
