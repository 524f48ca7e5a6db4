// The reports that the page has: the one without a model, and the last that a model added to.

import { call } from "../lib/api.js";

/** @type {Map<string | undefined, Triage>} */
const plain = new Map();
/** The files whose reader has asked for the report without the model. @type {Set<string>} */
export const withoutModel = new Set();

/**
 * A report quotes names, so an edit outdates it.
 * @param {string | undefined} binary
 */
export function forgetReport(binary) {
  plain.delete(binary);
}

/**
 * The one to show, if it takes no triage, and whether a model has added to any.
 * @param {string} binary @param {AbortSignal} signal
 */
export async function knownReport(binary, signal) {
  const { report: kept } = await call("kept_report", { binary }, signal);
  return { report: kept && !withoutModel.has(binary) ? kept : plain.get(binary), hasKept: kept !== null };
}

/** @param {string} binary @param {AbortSignal} signal */
export async function triage(binary, signal) {
  const report = await call("triage", { binary }, signal);
  plain.set(binary, report);
  return report;
}

/** @param {string} binary @param {AbortSignal} signal */
export async function reportOn(binary, signal) {
  return (await knownReport(binary, signal)).report ?? triage(binary, signal);
}

/**
 * What tools take for one of a report's files.
 * @param {Subject} subject @param {string} sha256
 */
export function binaryOf(subject, sha256) {
  return sha256 === subject.sha256 ? subject.id : sha256;
}
