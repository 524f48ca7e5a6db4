// Opens the page in a headless browser, and fails on any console error, dialog, unexpected refusal or request to elsewhere.
// BROWSER is `chromium` or `firefox`. With PAGE_CASE, only the cases whose names have that text are run.

import assert from "node:assert/strict";
import { existsSync, readdirSync, readFileSync, renameSync } from "node:fs";
import { createRequire } from "node:module";
import { basename, delimiter, join, resolve } from "node:path";

const { chromium, firefox } = createRequire(import.meta.url)("playwright-core");
const QUIET = [
  "--disable-gpu",
  "--disable-quic",
  "--disable-background-networking",
  "--disable-component-update",
  "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
];
const DOWNLOADS = "downloads";
const SIZE = { width: 1440, height: 860 };
const { BROWSER, CHROMIUM, FIREFOX, PAGE_CASE = "", PAGE_SHOTS, PAGE_PATIENCE = 120 } = process.env;

export const [url, ...parameters] = process.argv.slice(2);

function launch() {
  const find = (name) =>
    process.env.PATH.split(delimiter)
      .map((it) => join(it, name))
      .find(existsSync);
  if (BROWSER !== "firefox")
    return chromium.launch({ executablePath: CHROMIUM ?? find("chromium"), args: QUIET });
  return firefox.launch({
    channel: "moz-firefox",
    executablePath: FIREFOX ?? find("firefox-esr"),
    downloadsPath: resolve(DOWNLOADS),
    firefoxUserPrefs: { "network.dns.disabled": true },
  });
}

/** Calls a tool as someone else would, while the page is open. */
export async function callTool(tool, input) {
  const headers = { authorization: `Bearer ${url.match(/token=([^&]+)/)[1]}` };
  const response = await fetch(new URL(`/api/v1/tools/${tool}`, url), {
    method: "POST",
    headers,
    body: JSON.stringify(input),
  });
  assert.ok(response.ok, await response.clone().text());
  return response.json();
}

let copies = 0;

/** Puts a copy of a program in the store that nothing has been done to, and returns its id. */
export async function freshCopy(file) {
  const base64 = Buffer.concat([readFileSync(file), Buffer.from(`copy ${copies++}`)]).toString("base64");
  return (await callTool("add_file", { name: basename(file), base64 })).id;
}

function helpers(page, faults) {
  const press = (key) => page.keyboard.press(key);
  /** Waits for an element with this text, and returns it. */
  const sees = async (selector, hasText) => {
    const found = page.locator(selector, { hasText }).first();
    await found.waitFor();
    return found;
  };
  /** Saves the view at two widths, in both themes. */
  const shot = async (name) => {
    if (!PAGE_SHOTS) return;
    const [size, theme] = [
      page.viewportSize(),
      await page.evaluate(() => document.documentElement.dataset.theme),
    ];
    const setTheme = (value) =>
      page.evaluate((it) => Object.assign(document.documentElement.dataset, { theme: it }), value);
    for (const width of [1280, 800]) {
      await page.setViewportSize({ width, height: 720 });
      for (const own of ["light", "dark"]) {
        await setTheme(own);
        await page.waitForTimeout(200);
        await page.screenshot({ path: join(PAGE_SHOTS, `${name}.${width}.${own}.png`) });
      }
    }
    await setTheme(theme);
    await page.setViewportSize(size);
  };
  /** A refusal with this status was expected. */
  const refused = (status) => {
    const index = faults.findIndex((it) => it.startsWith(`refused with ${status}`));
    assert.notEqual(index, -1, `nothing was refused with ${status}`);
    faults.splice(index, 1);
  };
  /** Presses a key that opens a box, and answers it. */
  const type = async (key, text) => {
    await press(key);
    await page.locator("dialog :is(input, textarea)").first().fill(text);
    await press("Enter");
  };
  const closed = () => page.locator("dialog").waitFor({ state: "detached" });
  const close = async () => {
    await press("Escape");
    await closed();
  };
  const goTo = async (target) => {
    await type("g", target);
    await closed();
  };
  const visit = (...path) => page.evaluate((hash) => location.assign(hash), `#/${path.join("/")}`);
  const click = (name) => page.getByRole("button", { name, exact: true }).last().click();
  const drop = async (name, bytes) => {
    const send = ([name, base64]) => {
      const dataTransfer = new DataTransfer();
      dataTransfer.items.add(new File([Uint8Array.from(atob(base64), (it) => it.charCodeAt(0))], name));
      const event = new Event("drop", { bubbles: true, cancelable: true });
      document.body.dispatchEvent(Object.assign(event, { dataTransfer }));
    };
    await page.evaluate(send, [name, Buffer.from(bytes).toString("base64")]);
  };
  /** Playwright does not hear of Firefox's downloads, so their folder is watched. */
  const downloadInFirefox = async (name) => {
    await click(name);
    for (let waited = 0; waited < 1000 * PAGE_PATIENCE; waited += 100) {
      await page.waitForTimeout(100);
      const [file, partial] = readdirSync(DOWNLOADS);
      if (!file || partial || file.endsWith(".part") || readFileSync(join(DOWNLOADS, file)).length === 0)
        continue;
      renameSync(join(DOWNLOADS, file), file);
      return file;
    }
    assert.fail(`${name} has downloaded nothing`);
  };
  /** Presses a button, and saves what the browser then downloads under its own name, which is returned. */
  const download = async (name) => {
    if (BROWSER === "firefox") return downloadInFirefox(name);
    const [file] = await Promise.all([page.waitForEvent("download"), click(name)]);
    await file.saveAs(file.suggestedFilename());
    return file.suggestedFilename();
  };
  return { page, press, sees, shot, refused, type, close, closed, goTo, visit, click, drop, download };
}

async function run(browser, name, script) {
  const page = await browser.newPage({ viewport: SIZE });
  page.setDefaultTimeout(1000 * PAGE_PATIENCE);
  const faults = [];
  const isOwn = (address) => [new URL(url).origin, "blob:", "file:"].some((it) => address.startsWith(it));
  const isFault = (it) =>
    ["error", "warning"].includes(it.type()) && !it.text().includes("responded with a status");
  page.on("console", (it) => isFault(it) && faults.push(it.text()));
  page.on("response", (it) => it.status() >= 400 && faults.push(`refused with ${it.status()}: ${it.url()}`));
  page.on("pageerror", (it) => faults.push(it.stack));
  page.on("dialog", (it) => faults.push(`a script said ${it.message()}`) && it.dismiss());
  page.on("request", (it) => isOwn(it.url()) || faults.push(`it asked for ${it.url()}`));
  try {
    await page.goto(url);
    await script(helpers(page, faults));
    assert.deepEqual(faults, []);
    return true;
  } catch (error) {
    console.error(
      `FAILED: ${name}`,
      error,
      faults,
      page.url(),
      (await page.locator("body").innerText()).slice(0, 1500),
    );
    if (PAGE_SHOTS) await page.screenshot({ path: join(PAGE_SHOTS, `failure ${name}.png`) });
    return false;
  } finally {
    await page.close();
  }
}

/** Runs a script, or each of several by its name, in a tab of its own. */
export async function browse(scripts) {
  const named = typeof scripts === "function" ? { [basename(process.argv[1])]: scripts } : scripts;
  const chosen = Object.entries(named).filter(([name]) => name.includes(PAGE_CASE));
  const [browser, outcomes] = [await launch(), []];
  try {
    for (const [name, script] of chosen) outcomes.push(await run(browser, name, script));
  } finally {
    await browser.close();
  }
  if (outcomes.every(Boolean)) console.log(`${outcomes.length} passed`);
  else process.exitCode = 1;
}
