// What is known of whether a function's C is right: its warnings, and what `check` finds.

import { call } from "../../lib/api.js";
import { badge, button, h, kbd } from "../../lib/dom.js";
import { plural } from "../../lib/format.js";
import { codeLink } from "../../lib/route.js";

/** @param {string} binary @param {Listing} listing @param {AbortSignal} signal */
async function checked(binary, listing, signal) {
  const result = await call("check", { binary, target: listing.function }, signal);
  const { status, difference, input, runs, coverage, reason } = result;
  if (difference)
    return [
      badge("failed", "differs"),
      h(
        "a",
        {
          href: codeLink(binary, difference.address),
          title: `With the arguments ${input?.arguments.join(", ")}`,
        },
        `At ${difference.address}, ${difference.message}`,
      ),
    ];
  if (status === "not_run") return [badge("info", "not checked"), h("span", { title: reason }, reason)];
  const detail = `with the machine code on ${plural(runs, "input")}, which reach ${Math.round(100 * coverage)}% of its blocks. That is no proof.`;
  return [badge(coverage < 0.5 ? "info" : "passed", status), h("span", { title: detail }, detail)];
}

/** @param {string} binary @param {Listing} listing @param {() => void} next goes to the next warning @param {AbortSignal} signal */
export async function verdictOn(binary, listing, next, signal) {
  const { length } = listing.warning_lines;
  /** @param {Failure} error */
  const unchecked = (error) => [badge("info", "not checked"), h("span", "", error.message)];
  return [
    length > 0 && button([badge("warning", plural(length, "warning")), kbd("W")], next, "quiet"),
    await checked(binary, listing, signal).catch(unchecked),
  ];
}
