// What was typed is not lost, and neither is what someone else has written.

import assert from "node:assert/strict";
import { browse } from "./browser.mjs";
import { at } from "./ledger.mjs";

const SOURCE = "Assembly, hex or C";

await browse({
  "a click outside keeps the box": at("deposit", async ({ page, press, sees }) => {
    await press(";");
    await page.locator("dialog textarea").pressSequentially("Mine.");
    await page.mouse.click(1400, 840);
    await page.locator("dialog textarea").press("Enter");
    await sees(".source .remark", "// Mine.");
  }),

  "a comment that was left comes back, also after a reload": at(
    "deposit",
    async ({ page, press, sees, close, click }) => {
      await press(";");
      await page.locator("dialog textarea").fill("Half a thought");
      await close();
      await page.reload();
      await sees(".source .selected");
      await press(";");
      assert.equal(await page.locator("dialog textarea").inputValue(), "Half a thought");
      await click("Discard it");
      assert.equal(await page.locator("dialog textarea").inputValue(), "");
    },
  ),

  "a patch that was previewed and left is there again": at(
    "deposit",
    async ({ page, press, sees, close }) => {
      await press("p");
      await page.getByLabel("Kind").selectOption("function");
      const source = "int deposit(struct account *account, int amount) { return amount; }";
      await page.getByLabel(SOURCE).fill(source);
      await press("Enter");
      await sees("dialog h2", "Nothing has changed yet");
      await close();
      await press("p");
      assert.equal(await page.getByLabel(SOURCE).inputValue(), source);
      assert.equal(await page.getByLabel("Kind").inputValue(), "function");
    },
  ),

  "a patch that was blocked is there again": at("deposit", async ({ page, press, sees, close }) => {
    await page.locator(".assembly .line .gutter").last().click();
    await press("p");
    await page.getByLabel(SOURCE).fill("nop");
    await press("Enter");
    await sees("dialog h2", "A check blocks this patch");
    await close();
    await press("p");
    assert.equal(await page.getByLabel(SOURCE).inputValue(), "nop");
  }),

  "a comment that came meanwhile is shown before it is replaced": at(
    "deposit",
    async ({ page, press, sees, edit }) => {
      await press(";");
      await page.locator("dialog textarea").fill("Mine.");
      await edit("comment", "deposit", "Theirs.");
      await page.locator("dialog textarea").press("Enter");
      await sees("dialog .failure", "Theirs.");
      await press("Enter");
      await sees(".source .remark", "// Mine.");
    },
  ),

  "the name in a prototype is taken too": at("deposit", async ({ page, press, sees }) => {
    await press("y");
    const prototype = page.locator("dialog textarea").first();
    await prototype.fill((await prototype.inputValue()).replace("deposit", "pay_in"));
    await press("Enter");
    await sees(".toolbar h1", "pay_in");
  }),
});
