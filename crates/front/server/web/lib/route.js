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

/** @param {string} binary @param {string} target */
export function codeLink(binary, target) {
  const isInGraph = current().view === "code" && current().query.has("graph");
  return link([binary, "code", target], { graph: isInGraph ? "1" : undefined });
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
  history.replaceState(null, "", href);
}
