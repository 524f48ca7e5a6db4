// Lines of any number. Each is there at once as an empty element; what is in it is made when it comes into sight, or later.

import { h } from "./dom.js";

/** Up to this many are made whole at once. */
const FEW = 400;
const CHUNK = 50;
const SLICE_MS = 8;
const LINE_HEIGHT = 20;

/** @type {WeakMap<Element, () => Child>} */
const unmade = new WeakMap();

/** @param {import("./dom.js").Attributes} attributes @param {() => Child} content */
export function lazyLine(attributes, content) {
  const line = h("div", { class: "line", ...attributes });
  unmade.set(line, content);
  return line;
}

/** @param {Element} line */
export function complete(line) {
  const content = unmade.get(line);
  if (unmade.delete(line)) line.prepend(...h("div", "", content?.()).childNodes);
}

/** @param {Element} group */
function completeGroup(group) {
  for (const line of group.children) complete(line);
}

/**
 * Completes the lines of each group when it comes into sight.
 * @param {HTMLElement[]} groups
 */
export function completeInSight(groups) {
  if (groups.reduce((sum, it) => sum + it.childElementCount, 0) <= FEW) return groups.forEach(completeGroup);
  for (const group of groups) {
    group.classList.add("lazy");
    group.addEventListener("contentvisibilityautostatechange", (event) => {
      if (!(/** @type {ContentVisibilityAutoStateChangeEvent} */ (event).skipped)) completeGroup(group);
    });
  }
}

/**
 * Completes all lines in short slices of time, so that the browser's own search finds them.
 * @param {HTMLElement[]} groups
 */
function completeLater(groups) {
  let next = 0;
  const slice = () => {
    const end = performance.now() + SLICE_MS;
    while (next < groups.length && performance.now() < end) completeGroup(groups[next++]);
    if (groups[next]?.isConnected) setTimeout(slice, SLICE_MS);
  };
  setTimeout(slice, SLICE_MS);
}

/**
 * Groups lines, so that the browser lays out only those in sight.
 * @param {HTMLElement[]} lines
 */
export function chunked(lines) {
  const chunks = Array.from({ length: Math.ceil(lines.length / CHUNK) }, (_, index) => {
    const chunk = h("div", "chunk", lines.slice(index * CHUNK, (index + 1) * CHUNK));
    chunk.style.containIntrinsicHeight = `auto ${chunk.childElementCount * LINE_HEIGHT}px`;
    return chunk;
  });
  completeInSight(chunks);
  completeLater(chunks);
  return chunks;
}

/** Returns what lets the page answer, if it has been kept from that for a while. */
export function pacer() {
  let end = performance.now() + SLICE_MS;
  return async () => {
    if (performance.now() < end) return;
    await new Promise((resume) => setTimeout(resume));
    end = performance.now() + 4 * SLICE_MS;
  };
}
