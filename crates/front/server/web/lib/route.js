// Addresses: `#/BINARY/VIEW/PART...?QUERY`. Every link is made here, so none can lead away from the page.

/** @param {string} text */
function decoded(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

/** @returns {Route} */
export function current() {
  const [path, query] = location.hash.replace(/^#\/?/, "").split("?");
  const [binary = "", view = "", ...parts] = path.split("/").map(decoded);
  return { binary, view: view || "overview", parts, query: new URLSearchParams(query) };
}

/** @param {string[]} path @param {Record<string, string | undefined>} query */
export function link(path, query = {}) {
  const given = Object.entries(query).flatMap(([name, value]) => (value ? [[name, value]] : []));
  const parts = path.map((it) => encodeURIComponent(it.toWellFormed()));
  return `#/${parts.join("/")}${given.length > 0 ? `?${new URLSearchParams(given)}` : ""}`;
}

/**
 * To a place in the code, shown in the way that the code is shown now.
 * @param {string} binary @param {string} target @param {Record<string, string | undefined>} more
 */
export function codeLink(binary, target, more = {}) {
  const { view, query } = current();
  const mode = [...query].filter(
    ([name]) => view === "code" && ["graph", "calls", "frame", "hex"].includes(name),
  );
  return link([binary, "code", target], { ...Object.fromEntries(mode), ...more });
}

/** @param {string} href */
export function go(href) {
  location.hash = href;
}

/**
 * Changes the address without a step in the history, and without showing anything anew.
 * @param {string} href
 */
export function amend(href) {
  history.replaceState(history.state, "", href);
}

/** How many steps the tab has taken within the page. */
let depth = -1;

/** Numbers a new entry of the history. It is called on each arrival, and returns whether the entry was there before. */
export function arrived() {
  const isReturn = typeof history.state?.depth === "number";
  depth = isReturn ? history.state.depth : depth + 1;
  history.replaceState({ ...history.state, depth }, "");
  return isReturn;
}

/** It never leaves the page. */
export function back() {
  if (depth > 0) history.back();
}
