// A report that a model adds to, the files inside an archive, and a file that is no program.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { browse, parameters } from "./browser.mjs";

const [program, archive] = parameters;
const CLAIM = "Checks for a file of its own";

await browse({
  "a model's report is kept": async ({ page, press, sees, shot, click, drop, download }) => {
    await sees("main > *");
    await drop("updater", readFileSync(program));
    await sees(".provenance", "without a model");
    await click("Have a model read it");
    await click("Start");
    await sees(".provenance", "A model added");
    await page.reload();
    await sees("a.finding:has(.badge:text-is('model'))", CLAIM);
    await shot("overview-model");
    await press("d");
    assert.ok(readFileSync(await download("Markdown"), "utf8").includes(CLAIM));
    await click("Close");
    await (await sees("a.finding", CLAIM)).click();
    await sees(".cited .badge", "the quote holds");
    await sees(".claim", "the model");
    await page.goBack();
    await click("Show it without");
    await sees(".provenance", "without a model");
    assert.equal(await page.locator("a.finding", { hasText: CLAIM }).count(), 0);

    // Back finds the report where it was left.
    const last = page.locator(".report > :first-child a.finding").last();
    await last.scrollIntoViewIfNeeded();
    const top = await page.locator(".sheet").evaluate((it) => it.scrollTop);
    assert.ok(top > 100);
    await last.click();
    await sees(".cited");
    await page.goBack();
    await sees(".verdict");
    assert.ok(Math.abs((await page.locator(".sheet").evaluate((it) => it.scrollTop)) - top) < 2);
  },

  "an archive is a tree, and is listed": async ({ press, sees, shot, drop, refused }) => {
    await sees("main > *");
    await drop("outer é.zip", readFileSync(archive));
    await sees(".finding[data-depth='0']", "inner.zip");
    await sees("a.finding[data-depth='1']", "ledger");
    refused(422);
    await shot("archive");
    await press("0");
    await sees("a.binary", "outer é.zip");
  },

  "raw code is opened with its processor": async ({ page, sees, shot, click, drop, refused }) => {
    await sees("main > *");
    await drop("answer.bin", Buffer.from("b82a000000c3", "hex"));
    await sees(".verdict");
    refused(422);
    await shot("plain-file");
    await click("Open it as raw code");
    await page.getByLabel("The processor").fill("x86_64");
    await click("Open");
    await sees(".source .line", "return");
  },
});
