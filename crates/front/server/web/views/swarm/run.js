// One run, live: its progress and spend, its controls, and whichever part of it is chosen.

import { call } from "../../lib/api.js";
import { ask } from "../../lib/dialog.js";
import { badge, button, fill, h, update } from "../../lib/dom.js";
import { count, dollars, plural } from "../../lib/format.js";
import { current } from "../../lib/route.js";
import { attempt, coalesced, empty, failure, load, loading, sentence, toast } from "../../lib/states.js";
import { undoRun } from "../history.js";
import { answers, citedResult, latestEdits } from "./answers.js";
import { thread } from "./debate.js";
import { transcript } from "./transcript.js";
import { tree } from "./tree.js";

/** No event comes when a run's process dies. */
const POLL_MS = 1000;

/** @param {Assignment} request */
export function titleOf({ question, filter }) {
  return question ?? (filter ? `Document functions like “${filter}”` : "Document the functions");
}

/** @param {Caps} [caps] @returns {Field[]} */
export function budgetFields(caps) {
  return [
    { name: "max_cost", label: "Most dollars", isNumber: true, placeholder: `${caps?.cost_usd ?? "No cap"}` },
    { name: "max_tokens", label: "Most tokens", isNumber: true, placeholder: `${caps?.tokens ?? "No cap"}` },
  ];
}

/** @param {Record<string, string>} values */
export function budget({ max_cost, max_tokens }) {
  return {
    max_cost: max_cost ? Number(max_cost) : undefined,
    max_tokens: max_tokens ? Number(max_tokens) : undefined,
  };
}

/** Tells of a cap that is lower than was asked for, and returns the run. @param {Results["start_run"]} started */
export function started({ run, notes }) {
  if (notes?.length) toast(notes.map((it) => h("p", "", `${sentence(it)}.`)));
  return run ?? "";
}

/** @param {RunStatus} status */
function notices({ state, stopped_by: cause, delay, shortfalls }) {
  const reasons = [...Map.groupBy(shortfalls, String)].slice(0, 3);
  const texts = [
    cause && cause.code !== "interrupted" && sentence(cause.message),
    delay && sentence(delay),
    state === "stopping" && "It stops when the model has replied to the requests that are under way.",
    ...reasons.map(([why, all]) => `Not documented, ${plural(all.length, "function")}: ${why}`),
  ];
  return texts.map((it) => it && h("p", "warning", it));
}

/** @param {string} label @param {number | null} value @param {number | null} most @param {(value: number) => string} write */
function gauge(label, value, most, write) {
  const figure = h(
    "span",
    "",
    h("strong", "", value === null ? "No price" : write(value)),
    most ? ` of ${write(most)}` : "",
  );
  return h(
    "div",
    "gauge",
    h("small", "", label),
    figure,
    h("progress", {
      max: most || 1,
      value: most ? (value ?? 0) : 0,
      class: !most && "unbounded",
      "aria-label": label,
    }),
  );
}

/** @param {string} binary @param {RunStatus} status @param {() => void} refresh */
function controls(binary, { run, state, request, stopped_by: cause, shortfalls }, refresh) {
  const resume = (input = {}) =>
    call("resume_run", { binary, run, ...input })
      .then(started)
      .then(refresh);
  const note = "The cap counts what the run has spent so far.";
  const lift = () =>
    ask({ title: "Go on, with a new cap", note, fields: budgetFields(), action: "Resume" }, (values) =>
      resume(budget(values)),
    );
  const fields = [{ name: "question", label: "The orchestrator remembers its work so far", rows: 3 }];
  const stop = (/** @type {boolean} */ now) => () =>
    attempt(() => call("stop_run", { binary, run, now }).then(refresh));
  return [
    state === "finished" && shortfalls.length > 0 ? badge("warning", "incomplete") : badge(state),
    state === "running" && button("Stop", stop(false)),
    state === "stopping" && button("Stop without waiting", stop(true)),
    state === "stopped" &&
      button("Resume", cause?.code === "budget_spent" ? lift : () => attempt(resume), "primary"),
    state === "finished" &&
      request.question &&
      button("Follow up", () =>
        ask({ title: "Ask more", fields, action: "Ask", draft: `${run}/question` }, resume),
      ),
    ["finished", "stopped", "failed"].includes(state) && button("Undo the run", () => undoRun(binary, run)),
  ];
}

/**
 * @param {string} binary @param {string} run @param {AbortSignal} signal
 * @param {() => void} changed is called when its state does
 */
export function runView(binary, run, signal, changed) {
  const [title, buttons, gauges, notice] = [
    h("h1", "grow"),
    h("div", "actions"),
    h("div", "gauges"),
    h("div", "notice"),
  ];
  const [parts, detail] = [
    h("nav", { class: "side tree", "aria-label": "Agents and debates" }),
    h("div", "body", h("div", "detail", loading("Reading the run"))),
  ];
  /** @type {RunStatus | undefined} */
  let status;
  /** @type {{key: string, draw: (status: RunStatus) => void}} */
  let part = { key: "?", draw: () => {} };
  let timer = 0;

  /** @param {URLSearchParams} query @returns {(status: RunStatus) => void} */
  const choose = (query) => {
    const [agent, debate, cited, pane] = [
      query.get("agent"),
      query.get("debate"),
      query.get("call"),
      h("div", "detail stack"),
    ];
    fill(detail, pane);
    if (agent) return transcript(pane, binary, run, agent, signal);
    if (cited) {
      load(pane, signal, "Reading the record", (it) =>
        citedResult(binary, run, { call: cited, quote: query.get("quote") ?? "" }, it),
      );
      return () => {};
    }
    if (!debate && !status?.request.question) {
      return coalesced(
        () => load(pane, signal, null, async (it) => status && latestEdits(binary, status, it)),
        POLL_MS,
      );
    }
    if (!debate) return (it) => update(pane, [it.exchanges, it.state], () => answers(binary, it));
    return (it) => {
      const own = it.debates.find((other) => other.name === debate);
      update(pane, [own, it.state], () =>
        own ? thread(binary, it, own) : empty("This run has no such debate"),
      );
    };
  };

  const draw = () => {
    if (!status) return;
    const [now, { query }] = [status, current()];
    const { usage, caps, stopped_by: cause } = now;
    update(title, now.request, () => titleOf(now.request));
    update(buttons, [now.state, cause, now.shortfalls.length > 0], () => controls(binary, now, refresh));
    update(notice, [now.state, cause, now.delay, now.shortfalls.length], () => notices(now));
    fill(
      gauges,
      gauge(
        now.request.question ? "Specialists done" : "Functions documented",
        now.done - now.shortfalls.length,
        now.total,
        count,
      ),
      gauge("Cost", usage.cost_usd, caps.cost_usd, dollars),
      gauge("Tokens", usage.total_tokens, caps.tokens, count),
      gauge("Turns", usage.turns, caps.turns, count),
    );
    update(parts, [now.agents, now.debates, `${query}`], () => tree(binary, now, query));
    if (part.key !== `${query}`) part = { key: `${query}`, draw: choose(query) };
    part.draw(now);
  };
  const refresh = coalesced(async () => {
    const before = status?.state;
    try {
      status = await call("run_status", { binary, run }, signal);
    } catch (error) {
      if (!signal.aborted && !status) fill(detail, h("div", "detail", failure(error)));
      return;
    }
    draw();
    if (status.state !== before) changed();
    clearTimeout(timer);
    if (["running", "stopping"].includes(status.state)) timer = setTimeout(refresh, POLL_MS);
  }, 150);
  refresh();
  const head = h("div", "run-head", h("div", "heading", title, buttons), gauges, notice);
  return {
    element: h("div", "run", head, h("div", "split", parts, detail)),
    show: (/** @type {Route} */ _) => draw(),
    refresh,
  };
}
