// Over a whole program: each line with a call has its instruction, Back returns to it, and P patches the address that was gone to.

import assert from "node:assert/strict";
import { browse, callTool } from "./browser.mjs";

/** Runs in the page, since there are thousands of calls. Returns what went wrong. */
async function tryCalls([binary, entry, calls]) {
  const until = async (test) => {
    while (!test()) await new Promise((resume) => setTimeout(resume));
  };
  const visit = async (hash, isThere) => {
    const changed = new Promise((resume) => addEventListener("hashchange", resume, { once: true }));
    if (location.hash !== hash) {
      location.replace(hash);
      await changed;
    }
    await until(isThere);
  };
  const find = (selector) => document.querySelector(selector);
  const faults = [];
  await visit(`#/${binary}/code/${entry}`, () => find(".toolbar code")?.textContent === entry);
  for (const { address, lines } of calls) {
    await visit(`#/${binary}/code/${address}`, () => find(`.assembly .related[data-at="${address}"]`));
    dispatchEvent(new KeyboardEvent("keydown", { key: "p" }));
    await until(() => find("dialog h2"));
    if (find("dialog h2").textContent !== `Patch at ${address}`)
      faults.push(`${address}: ${find("dialog h2").textContent}`);
    find("dialog").remove();
    for (const line of lines) {
      find(`.source [data-line="${line}"]`).dispatchEvent(new MouseEvent("mousedown", { bubbles: true }));
      const { hash } = location;
      await visit(`#/${binary}/code/${entry}`, () => true);
      await visit(hash, () => true);
      if (find(".source .line.selected")?.dataset.line !== `${line}`)
        faults.push(`${address}: not back at line ${line}`);
    }
  }
  return faults;
}

await browse(async ({ page, sees }) => {
  await sees(".figure", "functions");
  const [binary] = page.url().match(/[\da-f]{16,}/);
  const { items } = await callTool("list_functions", { binary, limit: 10_000 });
  const callable = new Set(items.map((it) => it.address));
  for (const it of (await callTool("list_imports", { binary, limit: 10_000 })).items)
    callable.add(it.address);
  const [faults, tried] = [[], []];
  let total = 0;
  for (const { address: entry } of items.filter((it) => it.kind !== "thunk")) {
    const { lines, instructions } = await callTool("code_listing", { binary, target: entry });
    const linesOf = (it) => [it.line, ...(it.other_lines ?? [])];
    const calls = instructions.filter((it) => /^(?:\w+ )?(?:call|j\w+) /.test(it.text));
    const heading = lines.findIndex((parts) => parts.some((it) => it.address === entry));
    for (const [number, parts] of lines.entries()) {
      const isCall = parts.some(
        (it, index) => callable.has(it.address) && parts[index + 1]?.text.startsWith("("),
      );
      const isLabel = parts.length === 2 && parts[0].address && parts[1].text === ":";
      if (number === heading || !(isCall || isLabel)) continue;
      total += Number(isCall);
      if (!(isCall ? calls : instructions).some((it) => linesOf(it).includes(number)))
        faults.push(`${entry}: no instruction has line ${number}: ${parts.map((it) => it.text).join("")}`);
    }
    const own = calls.filter((it) => it.text.startsWith("call"));
    tried.push([binary, entry, own.map((it) => ({ address: it.address, lines: linesOf(it) }))]);
  }
  assert.ok(total > 2000, `${total} lines have a call`);
  assert.deepEqual(faults, []);
  // Browsers limit how often the address may change, so the page is tried on a share of the functions, unless all are asked for.
  const step = process.env.PAGE_WHOLE ? 1 : 12;
  for (const own of tried.filter((_, index) => index % step === 0))
    faults.push(...(await page.evaluate(tryCalls, own)));
  assert.deepEqual(faults, []);
  console.log(`${total} lines have a call`);
});
