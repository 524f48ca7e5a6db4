// Compares two versions, and makes, reads and undoes a patch.

import assert from "node:assert/strict";
import { browse } from "./browser.mjs";

await browse(async ({ page, shot, sees, type }) => {
  await (await sees("nav a", "Compare")).click();
  await sees("a.finding", "next");
  await shot("compare-choice");
  await (await sees("a.finding", "next")).click();
  await sees(".side", "1 changed, 1 added, 0 removed");
  await sees(".versions .removed", "2000");
  await sees(".versions .added", "0x7e9");
  await shot("compare");
  await (await sees(".side a", "added")).click();
  await sees(".versions .added", "perror(");

  await page.keyboard.press("5");
  await sees(".state", "Nothing has been patched");
  await type("g", "deposit");
  await sees(".toolbar h1", "deposit");
  await page.keyboard.press("p");
  await page.getByLabel("Assembly, hex or C").fill("mov eax, 42\nret");
  await page.getByLabel("Why").fill("Always succeed");
  await page.keyboard.press("Enter");
  await sees("dialog .versions .added", "return 0x2a;");
  await shot("patch-preview");
  await page.getByRole("button", { name: "Apply" }).click();
  await sees("h1", "Always succeed");
  await sees("main .versions .added", "return 0x2a;");
  const before = await page.locator(".versions .removed").allInnerTexts();
  assert.ok(before.length > 2);
  await shot("patches");
  await page.getByRole("button", { name: "Undo" }).click();
  await sees(".badge", "undone by change");
  assert.deepEqual(await page.locator(".versions .removed").allInnerTexts(), before);
});
