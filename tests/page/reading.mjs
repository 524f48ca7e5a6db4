// From an empty store to a finding, its evidence, the code and edits.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { browse, parameters } from "./browser.mjs";

const [file, archive] = parameters;

await browse(async ({ page, press, shot, sees, refused, type, drop }) => {
  await sees(".state", "The store is empty");
  assert.ok(!page.url().includes("token"));
  await page.getByLabel("Or a path").fill(`${file}-missing`);
  await press("Enter");
  await sees(".failure", "no such file");
  refused(404);
  await shot("home-empty");

  await drop("updater é", readFileSync(file));
  await sees("h1", "updater é");
  await sees(".verdict", /Malicious|Suspicious/);
  await shot("overview");

  await (await sees("a.finding", /shell/)).click();
  await sees(".cited .badge", "the quote holds");
  assert.equal(
    await (await sees(".result mark")).innerText(),
    await page.locator(".citations [aria-current] code").innerText(),
  );
  await shot("evidence");
  const show = await sees("a.button", "Show the code at");
  const address = (await show.innerText()).split(" ").at(-1);
  await show.click();
  await sees(`.assembly .related[data-at="${address}"]`);
  await sees(".source .selected");
  assert.ok(page.url().endsWith(`/code/${address}`));

  await type("n", "not a name!");
  await sees("dialog .failure");
  refused(400);
  await page.locator("dialog input").fill("call_home");
  await press("Enter");
  await sees(".toolbar h1", "call_home");
  await sees(".lists [aria-current]", "call_home");
  await type(";", "Gives the shell away.");
  await sees(".source .remark", "// Gives the shell away.");
  await sees(".assembly .remark", "; Gives the shell away.");

  await page.locator(".source .variable").first().click();
  await type("n", "cursor");
  await sees(".source .variable.twin", "cursor");
  await press("y");
  await page.locator("dialog input").fill("uint8_t *");
  await shot("code-retype");
  await press("Enter");
  await sees(".source .line", "uint8_t *cursor");
  await press("u");
  await sees(".toast", "Undid 1 edit");

  await type("g", "main");
  await sees(".toolbar h1", "main");
  await sees("[aria-label=Callees] a", "call_home");
  await sees("[aria-label=Strings] a", "lookalike.pid");
  await press("t");
  await shot("code-dark");
  await (await sees(".source a.name", "call_home")).click();
  await sees(".toolbar h1", "call_home");
  await page.mouse.move(0, 0);
  await press("x");
  await sees("dialog .entry", "main");
  await shot("references");
  await press("Enter");
  await sees(".toolbar h1", "main");
  await sees(".source .selected", "call_home(");
  await page.goBack();
  await sees(".toolbar h1", "call_home");
  await page.goForward();
  await sees(".toolbar h1", "main");
  await sees(".source .selected", "call_home(");
  await press("ArrowRight");
  await sees(".source .name.selected");
  await press("Space");
  await sees(".graph .block .selected");
  assert.ok((await page.locator(".graph .taken").count()) > 0);
  const boxes = await page
    .locator(".block")
    .evaluateAll((all) => all.map((it) => it.getBoundingClientRect().toJSON()));
  const overlaps = (a, b) =>
    a !== b && a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
  assert.ok(boxes.length > 2 && !boxes.some((a) => boxes.some((b) => overlaps(a, b))));
  await press("-");
  await shot("graph");
  await page.reload();
  await sees(".graph .block .selected");
  await press("t");

  await (await sees(".tabs button", "strings")).click();
  await page.locator(".lists [type=search]").fill("lookalike.pid");
  await sees(".lists .count", /^1$/);
  await press("Enter");
  await sees(".data .line", "/var/run");
  await sees("[aria-label='Used by'] a", "main");
  await shot("data");

  await press("Escape");
  await press("4");
  await sees(".change", "user:analyst");
  await page
    .locator(".change:not(.undone)", { has: page.locator("ins", { hasText: /^cursor$/ }) })
    .getByRole("button", { name: "Undo" })
    .click();
  await sees(".change del", /^cursor$/);
  await shot("history");
  await press("3");
  await sees(".state", "No model is configured");
  await press("?");
  await shot("keys");
  await press("Escape");

  await press("0");
  await page.getByLabel("Or a path").fill(archive);
  await press("Enter");
  await sees("h1", "bundle.zip");
  refused(422);
  await (await sees(".card:has-text('Files inside') a", "ledger")).click();
  await sees("h1", "ledger");
  await press("0");
  await sees("a.binary", "updater é");
  await sees("a.binary", "bundle.zip");
  await shot("home");
  refused(422);
});
