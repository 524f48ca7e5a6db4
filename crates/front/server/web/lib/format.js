// Numbers and times, for reading.

import { h } from "./dom.js";

/** @param {number} value */
export function count(value) {
  return value.toLocaleString("en");
}

/** @param {number} value @param {string} noun */
export function plural(value, noun) {
  return `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
}

/** @param {number} value */
export function bytes(value) {
  const power = Math.min(3, Math.floor(Math.log2(Math.max(value, 1)) / 10));
  return power === 0 ? `${value} B` : `${(value / 1024 ** power).toFixed(1)} ${"KMG"[power - 1]}B`;
}

/** @param {number} value */
export function dollars(value) {
  return `$${value.toFixed(value < 0.1 && value > 0 ? 4 : 2)}`;
}

/** @param {string} moment */
export function time(moment) {
  const text = new Date(moment).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
  return h("time", { datetime: moment, title: moment }, text);
}
