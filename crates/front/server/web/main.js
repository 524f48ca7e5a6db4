// Shows the view that the address names, and passes it keys and events.

import { call, keepToken, listen, logIn, Refusal } from "./lib/api.js";
import { form } from "./lib/dialog.js";
import { fill, h, visible } from "./lib/dom.js";
import { open, send } from "./lib/files.js";
import { amend, arrived, current, go, link } from "./lib/route.js";
import { attempt, empty, failure, load, toasts } from "./lib/states.js";
import { bar, connection, shellKeys, showBar } from "./shell.js";
import { code } from "./views/code/code.js";
import { compare } from "./views/compare.js";
import { evidence } from "./views/evidence.js";
import { changes } from "./views/history.js";
import { home } from "./views/home.js";
import { importNotes, isNotes } from "./views/merging.js";
import { overview } from "./views/overview.js";
import { patches } from "./views/patches.js";
import { forgetReport } from "./views/reports.js";
import { search } from "./views/search.js";
import { swarm } from "./views/swarm/swarm.js";
import { types } from "./views/types.js";

/** @type {Map<string, ViewMaker>} */
const VIEWS = new Map(
  Object.entries({ overview, evidence, code, swarm, history: changes, patches, compare, types, search }),
);
const main = h("main");

/** @type {{key: string, control: AbortController, subject?: Subject, view?: View}} */
let shown = { key: "", control: new AbortController() };

/** @param {Route} route @param {Subject | undefined} known @param {AbortSignal} signal */
async function mount(route, known, signal) {
  // Only ids are taken from an address, so that a link cannot have a path read.
  if (route.binary && !/^[\da-f]{16,64}$/.test(route.binary))
    return fill(main, empty("There is no such page"));
  const subject = route.binary ? (known ?? (await open(route.binary, signal))) : undefined;
  signal.throwIfAborted();
  const make =
    subject?.program || ["overview", "evidence"].includes(route.view) ? VIEWS.get(route.view) : undefined;
  const view = subject ? make?.(subject, signal) : home(signal);
  Object.assign(shown, { subject, view });
  showBar(subject, route.view);
  document.title = subject ? `${visible(subject.name)} · reswarm` : "reswarm";
  fill(main, view?.element ?? empty("There is no such page"));
  view?.show(current());
}

/** How far each page of the history was scrolled, by its address. @type {Map<string, number>} */
const scrolled = new Map();

/** A page fills over time, so it is scrolled back as it grows, until that is done or the reader acts. */
function scrollBack() {
  const [top, control] = [scrolled.get(location.hash), new AbortController()];
  if (!top) return;
  const observer = new MutationObserver(() => {
    const sheet = main.querySelector(".sheet");
    sheet?.scrollTo(0, top);
    if (sheet && sheet.scrollTop >= top - 1) control.abort();
  });
  observer.observe(main, { childList: true, subtree: true });
  control.signal.addEventListener("abort", () => observer.disconnect());
  for (const name of ["wheel", "keydown", "pointerdown", "popstate"])
    addEventListener(name, () => control.abort(), { signal: control.signal });
}

/** @param {HashChangeEvent} [event] */
function navigate(event) {
  if (event) scrolled.set(new URL(event.oldURL).hash, main.querySelector(".sheet")?.scrollTop ?? 0);
  if (arrived()) scrollBack();
  const route = current();
  const key = `${route.binary}/${route.view}`;
  if (takeToken()) return location.reload();
  for (const it of document.querySelectorAll("dialog")) it.close();
  if (key === shown.key) return shown.view?.show(route);
  const known = shown.key.startsWith(`${route.binary}/`) ? shown.subject : undefined;
  shown.control.abort();
  shown = { key, control: new AbortController() };
  showBar(known, route.view);
  load(main, shown.control.signal, "Analysing the file", (signal) => mount(route, known, signal));
}

/** @param {KeyboardEvent} event */
function press(event) {
  const { target } = event;
  const isTyping = target instanceof Element && target.matches("input, textarea, select");
  if (
    event.ctrlKey ||
    event.metaKey ||
    event.altKey ||
    event.defaultPrevented ||
    document.querySelector("dialog[open]")
  )
    return;
  if (isTyping) {
    if (event.key === "Escape" && target instanceof HTMLElement) target.blur();
    return;
  }
  if (
    [" ", "Enter"].includes(event.key) &&
    target instanceof Element &&
    target.matches("button, summary, a:not(.line a, .entry)")
  )
    return;
  const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
  const deed = { ...shellKeys(shown.subject), ...shown.view?.keys }[key];
  if (!deed) return;
  event.preventDefault();
  deed();
}

/** Takes a secret out of the address, so that it is kept out of the history. @param {string} name */
function takeSecret(name) {
  const { binary, view, parts, query } = current();
  const secret = query.get(name);
  if (!secret) return null;
  query.delete(name);
  amend(link(binary ? [binary, view, ...parts] : [], Object.fromEntries(query)));
  return secret;
}

function takeToken() {
  const token = takeSecret("token");
  if (!token) return false;
  keepToken(token);
  return true;
}

function acceptDrops() {
  const hasFiles = (/** @type {DragEvent} */ event) => event.dataTransfer?.types.includes("Files");
  addEventListener("dragover", (event) => {
    if (!hasFiles(event)) return;
    event.preventDefault();
    document.body.classList.add("dropping");
    document.body.dataset.drop = `Drop a file to open it${shown.subject?.program ? ", or notes or a header to import" : ""}`;
  });
  addEventListener("dragleave", (event) => event.relatedTarget || document.body.classList.remove("dropping"));
  addEventListener("drop", async (event) => {
    document.body.classList.remove("dropping");
    if (!hasFiles(event)) return;
    event.preventDefault();
    const [files, { subject }] = [[...(event.dataTransfer?.files ?? [])], shown];
    if (subject?.program && files.every(isNotes)) return attempt(() => importNotes(subject, files));
    const id = await send(files);
    if (id) go(link([id]));
  });
}

function start() {
  addEventListener("hashchange", navigate);
  addEventListener("keydown", press);
  acceptDrops();
  let isFirst = true;
  /** @param {News} news */
  const hear = (news) => {
    connection.hidden = true;
    const isOld = isFirst && news.event === "ready";
    isFirst = false;
    if (news.event === "change") forgetReport(news.binary);
    if (!isOld && (!news.binary || !shown.subject || news.binary === shown.subject.id))
      shown.view?.hear?.(news);
  };
  listen(hear, (isRefused) => {
    connection.textContent = isRefused ? "Open the new address" : "No connection";
    connection.hidden = false;
  });
  navigate();
}

/** @param {Record<string, string>} values */
async function enter({ token }) {
  keepToken(token.trim());
  await call("list_binaries", { limit: 1 });
  start();
}

takeToken();
const loginCode = takeSecret("login");
if (loginCode) await logIn(loginCode);
document.body.append(bar, main, toasts);
showBar(undefined, "");
call("list_binaries", { limit: 1 }).then(start, (error) => {
  if (!(error instanceof Refusal) || error.code !== "unauthorized") return fill(main, failure(error));
  addEventListener("hashchange", () => takeToken() && location.reload());
  const note = "Open the whole address that reswarm printed when it started, or give its token here.";
  const fields = [{ name: "token", label: "Token", isSecret: true }];
  fill(
    main,
    h(
      "section",
      "card gate",
      h("h1", "", "This server needs a token"),
      h("p", "note", note),
      form(fields, "Enter", enter),
    ),
  );
  main.querySelector("input")?.focus();
});
