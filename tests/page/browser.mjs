// Opens the page in headless Chromium, and fails on any console error, dialog or request to elsewhere.

import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { createRequire } from "node:module";
import { delimiter, join } from "node:path";

const { chromium } = createRequire(import.meta.url)("playwright-core");
const QUIET = [
  "--disable-gpu",
  "--disable-quic",
  "--disable-background-networking",
  "--disable-component-update",
  "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
];

export const [url, ...parameters] = process.argv.slice(2);

/** @param {(tools: {page: any, shot: Function, sees: Function, refused: Function, type: Function}) => Promise<void>} script */
export async function browse(script) {
  const onPath = process.env.PATH.split(delimiter).map((it) => join(it, "chromium"));
  const browser = await chromium.launch({
    executablePath: process.env.CHROMIUM ?? onPath.find(existsSync),
    args: QUIET,
  });
  const page = await browser.newPage({ viewport: { width: 1440, height: 860 } });
  page.setDefaultTimeout(Number(process.env.PAGE_SHOTS ? 20_000 : 120_000));
  const faults = [];
  page.on("console", (it) => ["error", "warning"].includes(it.type()) && faults.push(it.text()));
  page.on("pageerror", (it) => faults.push(it.stack));
  page.on("dialog", (it) => faults.push(`a script said ${it.message()}`) && it.dismiss());
  page.on(
    "request",
    (it) => it.url().startsWith(new URL(url).origin) || faults.push(`it asked for ${it.url()}`),
  );

  const shot = async (name) => {
    if (!process.env.PAGE_SHOTS) return;
    await page.waitForTimeout(600);
    await page.screenshot({ path: join(process.env.PAGE_SHOTS, `${name}.png`) });
  };
  /** Waits for an element with this text, and returns it. */
  const sees = async (selector, hasText) => {
    const found = page.locator(selector, { hasText }).first();
    await found.waitFor();
    return found;
  };
  /** The browser itself logs each answer that is a refusal. */
  const refused = (status) => {
    const index = faults.findIndex((it) => it.includes(`status of ${status}`));
    assert.notEqual(index, -1, `nothing was refused with ${status}`);
    faults.splice(index, 1);
  };
  /** Presses a key that opens a box, and answers it. */
  const type = async (key, text) => {
    await page.keyboard.press(key);
    await page.locator("dialog :is(input, textarea)").first().fill(text);
    await page.keyboard.press("Enter");
  };
  try {
    await page.goto(url);
    await script({ page, shot, sees, refused, type });
    assert.deepEqual(faults, []);
    console.log("passed");
  } catch (error) {
    await shot(`failure-${process.argv[1].split("/").at(-1)}`);
    console.error(faults, page.url(), (await page.locator("body").innerText()).slice(0, 1500));
    throw error;
  } finally {
    await browser.close();
  }
}
