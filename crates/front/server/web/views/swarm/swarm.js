// The runs of agents on a program, and starting another.

import { call } from "../../lib/api.js";
import { ask, form } from "../../lib/dialog.js";
import { badge, card, entry, fill, h } from "../../lib/dom.js";
import { count, dollars, plural, time } from "../../lib/format.js";
import { current, go, link } from "../../lib/route.js";
import { coalesced, empty, load } from "../../lib/states.js";
import { budget, budgetFields, runView, started, titleOf } from "./run.js";

/** @param {string} binary @param {Record<string, string>} values */
async function estimate(binary, values) {
  const input = {
    binary,
    filter: values.filter || undefined,
    limit: Number(values.limit) || undefined,
    ...budget(values),
  };
  const { function_count: total, estimate: usage } = await call("start_run", { ...input, dry_run: true });
  if (!total || !usage) throw new Error("No function is left to document.");
  const cost = usage.cost_usd === null ? "" : `, or ${dollars(usage.cost_usd)}`;
  const note = `That takes about ${count(usage.total_tokens)} tokens${cost}, without thinking. The whole run can be undone.`;
  ask({ title: `Document ${plural(total, "function")}?`, note, action: "Start" }, async () => {
    go(link([binary, "swarm", started(await call("start_run", input))]));
  });
}

/** @param {string} binary @param {AbortSignal} signal */
async function composer(binary, signal) {
  const { models, agents, caps } = await call("swarm_settings", {}, signal);
  if (!models.orchestrator) {
    const example = h("code", "", "reswarm ui --model anthropic/claude-sonnet-5");
    return empty(
      "No model is configured",
      "Start the server with one, as in ",
      example,
      ". Until then, nothing is contacted.",
    );
  }
  const question = {
    name: "question",
    label: "What do you want to know?",
    rows: 3,
    placeholder: "How are passwords checked?",
  };
  /** @param {Record<string, string>} values */
  const start = async (values) => {
    const run = started(await call("start_run", { binary, question: values.question, ...budget(values) }));
    go(link([binary, "swarm", run]));
  };
  const asking = form([question, ...budgetFields(caps)], "Ask", start, { draft: `${binary}/question` });
  const choice = [
    { name: "filter", label: "Only functions whose name has", placeholder: "All that need it" },
    { name: "limit", label: "Most functions", isNumber: true, placeholder: "All" },
  ];
  const documenting = form([...choice, ...budgetFields(caps)], "Estimate", (values) =>
    estimate(binary, values),
  );
  const names = [...new Set(Object.values(models))].join(" and ");
  return h(
    "div",
    "narrow composer",
    h(
      "div",
      "",
      h("h1", "", "Put the swarm to work"),
      h(
        "p",
        "note",
        `Up to ${agents} agents at once, with ${names}. The program's code is sent to that model.`,
      ),
    ),
    card("Ask a question", null, asking),
    card("Name, type and comment the functions", null, documenting),
  );
}

/** @type {ViewMaker} */
export function swarm({ id: binary }, signal) {
  const [list, body] = [h("aside", "side runs"), h("div", "body")];
  /** @type {{id: string, control: AbortController, view?: ReturnType<typeof runView>}} */
  let shown = { id: "?", control: new AbortController() };
  /** @param {RunItem} it */
  const row = (it) =>
    entry(
      link([binary, "swarm", it.run]),
      it.run === shown.id,
      h("span", "grow", h("span", "", titleOf(it.request)), h("small", "", time(it.started))),
      (it.is_running || it.state !== "finished") &&
        badge(it.is_running ? "running" : it.state.replace("open", "stopped")),
    );
  const showRuns = coalesced(() =>
    load(list, signal, null, async (signal) => {
      const { items } = await call("list_runs", { binary, limit: 200 }, signal);
      return [
        entry(link([binary, "swarm"]), !shown.id, "+ New run"),
        h("h3", "", "Runs"),
        items.length > 0 ? items.map(row) : h("p", "note", "None yet"),
      ];
    }),
  );
  /** @param {Route} route */
  const show = (route) => {
    const id = route.parts[0] ?? "";
    if (id !== shown.id) {
      shown.control.abort();
      shown = { id, control: new AbortController() };
      const own = AbortSignal.any([signal, shown.control.signal]);
      shown.view = id ? runView(binary, id, own, showRuns) : undefined;
      const sheet = h("div", "detail");
      fill(body, shown.view?.element ?? sheet);
      if (!id) load(sheet, own, "Reading the settings", (it) => composer(binary, it));
      showRuns();
    }
    shown.view?.show(current());
  };
  /** @type {Set<string | undefined>} */
  const seen = new Set();
  /** @param {News} news */
  const hear = (news) => {
    if (news.event !== "run" || news.run === shown.id) shown.view?.refresh();
    if (news.event !== "run" || !seen.has(news.run)) showRuns();
    seen.add(news.run);
  };
  return { element: h("div", "split", list, body), show, hear };
}
