// Scrolls and filters a list of more than 100,000 functions, and counts the rows that were fetched.

import assert from "node:assert/strict";
import { browse } from "./browser.mjs";

await browse(async ({ page, shot, sees }) => {
  let fetched = 0;
  page.on("request", (it) => {
    if (it.url().endsWith("/list_functions")) fetched += it.postDataJSON().limit;
  });
  await sees(".state", "No report yet");
  await shot("large-overview");
  const figure = await sees(".figure", "functions");
  const total = await figure.locator("strong").innerText();
  assert.ok(Number(total.replaceAll(",", "")) > 100_000, total);
  await figure.click();
  await sees(".lists .count", total);
  await sees(".source .line");

  const [list, rows] = [page.locator(".lists .virtual"), page.locator(".lists a.entry")];
  const top = async () => BigInt(`0x${await rows.first().locator("small").innerText()}`);
  let last = await top();
  for (const share of [0.3, 0.6, 1]) {
    await list.evaluate((it, share) => it.scrollTo(0, it.scrollHeight * share), share);
    while ((await top()) <= last) await page.waitForTimeout(20);
    last = await top();
    assert.ok((await rows.count()) < 60);
  }
  await page.keyboard.press("/");
  await page.keyboard.type("LLVMBuildAlloca");
  await sees(".lists .count", /^1$/);
  await page.keyboard.press("Enter");
  await sees(".toolbar h1", "LLVMBuildAlloca");
  await page.locator(".lists [type=search]").fill("llvm::");
  await sees(".lists .count", /^\d\d,\d\d\d$/);
  await list.evaluate((it) => it.scrollTo(0, it.scrollHeight / 2));
  await sees(".lists a.entry", "llvm::");
  await shot("large");
  assert.ok(fetched < 3000, `${fetched} rows were fetched`);
});
