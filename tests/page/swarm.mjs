// Asks a question, follows the debate, rules on it, stops and resumes the run, and then documents.

import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { browse } from "./browser.mjs";

await browse(async ({ page, shot, sees }) => {
  const click = (name) => page.getByRole("button", { name, exact: true }).first().click();
  await (await sees("nav a", "Swarm")).click();
  await page.getByLabel("What do you want to know?").fill("How does money get into an account?");
  await page.getByLabel("Most dollars").first().fill("2");
  await shot("swarm-new");
  await click("Ask");

  await sees(".tree li li a", "grader");
  await (await sees(".tree a", /name of [a-z]/)).click();
  await page.locator(".statement").nth(2).waitFor();
  await sees(".statement", "specialist-2");
  await sees(".tree a:has(.dot[data-tone=running])", "specialist-2, debating");
  await sees(".gauge", /\$0\.\d+ of \$2\.00/);
  await shot("debate");
  await click("Rule otherwise");
  await page.getByLabel("Value").fill("add_funds");
  await page.getByLabel("Why").fill("The ledger's own word for it.");
  await click("Rule");
  await sees(".outcome", /ruled by the analyst\s*add_funds/);
  await sees(".statement", "user:analyst");

  await click("Stop");
  await sees(".run-head .badge", "stopping");
  // The run looks for the request five times a second.
  await page.waitForTimeout(2000);
  writeFileSync("gate", "");
  await sees(".run-head .badge", "stopped");
  await shot("debate-ruled");
  await click("Resume");
  await sees(".run-head .badge", "finished");

  await (await sees(".tree a", /^specialist-1approved/)).click();
  await (await sees(".step.call summary", "decompile")).click();
  await sees(".step.call pre", "credit(");
  await page.keyboard.press("t");
  await shot("agent");
  await (await sees(".tree a", "Answer")).click();
  await sees(".answer", "It deposits.");
  await shot("answer");
  await (await sees("a.quote")).click();
  assert.equal(await (await sees(".result mark")).innerText(), "credit(");
  await shot("answer-evidence");
  await (await sees(".result a", "0x")).click();
  await sees(".toolbar h1", "add_funds");

  await page.keyboard.press("3");
  await page.getByLabel("Most functions").fill("3");
  await click("Estimate");
  await sees("dialog", "Document 3 functions?");
  await click("Start");
  await sees(".gauge", "3 of 3");
  await sees(".run-head .badge", "finished");
  await sees(".change ins", "Does it.");
  await shot("documenting");
  await page.keyboard.press("4");
  await sees(".change", "agent:function-0x");
  await click("Undo the run");
  await page.locator("dialog .primary").click();
  await sees(".toast", /Undid \d+ edits/);
});
