// A function of over 5,000 lines is shown before most of its lines have been made. It prints its longest pauses, which are not tested.

import assert from "node:assert/strict";
import { browse } from "./browser.mjs";

await browse(async ({ page, press, sees, shot, goTo }) => {
  await sees(".figure", "functions");
  await page.evaluate(() => {
    let last = performance.now();
    window.longestPause = 0;
    setInterval(() => {
      window.longestPause = Math.max(window.longestPause, performance.now() - last);
      last = performance.now();
    }, 10);
    // How many lines are whole when the function first shows.
    new MutationObserver(() => {
      if (document.querySelector(".source .line"))
        window.madeAtFirst ??= document.querySelectorAll(".line code").length;
    }).observe(document.body, { childList: true, subtree: true });
  });
  const report = async (what) => {
    const pause = await page.evaluate(() => {
      const { longestPause } = window;
      window.longestPause = 0;
      return longestPause;
    });
    console.log(`${what}: the longest pause was ${Math.round(pause)} ms`);
  };
  // The search waits for it, however long it takes to decompile.
  await press("s");
  await page.getByLabel("Search the program").fill("note(7, 0x207)");
  await sees("[aria-label=C] a", "long_one");
  await press("Escape");
  await goTo("long_one");
  await sees(".source .selected", "long_one");
  const lines = page.locator(".source .line");
  assert.ok((await lines.count()) > 5000);
  assert.ok((await page.evaluate(() => window.madeAtFirst)) < 500);
  await page.locator(".pane.source").evaluate((it) => it.scrollTo(0, it.scrollHeight));
  await lines.nth(-4).locator(".gutter").click();
  await sees(".assembly .related code");
  await page.locator(".line:empty").first().waitFor({ state: "detached" });
  await report("text");

  await press("Space");
  await sees(".graph .block .selected");
  await report("graph");
  const pane = page.locator(".pane.graph");
  const overflow = () =>
    pane.evaluate((it) => it.scrollHeight - it.clientHeight + it.scrollWidth - it.clientWidth);
  assert.ok((await overflow()) > 10_000);
  await shot("graph-long");
  await page.locator(".overview").click({ position: { x: 10, y: 1 } });
  assert.ok((await pane.evaluate((it) => it.scrollTop / it.scrollHeight)) < 0.02);
  await press("f");
  assert.ok((await overflow()) <= 2);
  await press("f");
  assert.ok((await overflow()) > 10_000);
  await report("fitting");
  await page.locator(".overview").click();
  const isLegible = () => {
    const { top, bottom } = document.querySelector(".pane.graph").getBoundingClientRect();
    const isInSight = (it) =>
      it.getBoundingClientRect().bottom > top && it.getBoundingClientRect().top < bottom;
    const blocks = [...document.querySelectorAll(".block")].filter(isInSight);
    return blocks.length > 0 && blocks.every((it) => it.querySelector("code"));
  };
  await page.waitForFunction(isLegible);
});
