// Visits every view with a sample, a model and an author whose words are HTML and script.

import assert from "node:assert/strict";
import { browse, parameters } from "./browser.mjs";

const [file, markup] = parameters;

await browse(async ({ page, shot, sees, refused, type }) => {
  const asText = async (selector, text = markup) => {
    const found = await sees(selector, text);
    const strays = "body script, body img:not(.brand img), [onerror], a:not([href^='#/'])";
    assert.equal(await page.locator(strays).count(), 0, selector);
    return found;
  };
  await sees("h1", "This server needs a token");
  refused(401);
  await shot("token");
  await page.getByLabel("Token").fill("secret");
  await page.keyboard.press("Enter");
  await (await asText("a.binary", "<img src=x onerror=alert(4)>")).click();
  assert.ok(file.endsWith(await (await asText("h1", "<img")).innerText()));
  await asText(".card", "<img src>");
  await (await asText("a.finding")).click();
  await asText(".result mark");

  await page.keyboard.press("2");
  await (await asText(".lists .entry", "show_a_img_src")).click();
  await asText(".toolbar h1", "show_a_img_src");
  await asText(".around", "<img");
  await asText(".assembly .string", "<img");
  await asText(".source .string");
  assert.ok(!(await page.locator("body").innerText()).includes("\u202e"));
  await page.mouse.move(0, 0);
  await type(";", markup);
  await asText(".source .remark");
  await shot("markup");
  await page.keyboard.press("x");
  await asText("dialog", "show_a_img_src");
  await page.keyboard.press("Escape");
  await page.keyboard.press("Space");
  await asText(".graph .block");
  await (await sees(".tabs button", "exports")).click();
  await asText(".lists .entry", `show</a>${markup}`);
  await (await sees(".tabs button", "strings")).click();
  await page.locator(".lists [type=search]").fill("alert");
  await asText(".lists .entry", "javascript:alert(3)");
  await asText(".lists .entry");
  await page.keyboard.press("Enter");
  await asText(".data .own", "alert");
  await page.locator(".data .object .gutter").click();
  await page.keyboard.press("h");
  await asText(".hex a", "<img");
  await page.keyboard.press("s");
  await page.getByLabel("Search the program").fill("<img");
  await asText("[aria-label=Strings] a");
  await page.keyboard.press("Escape");
  await page.keyboard.press("d");
  await asText("dialog h2", "<img");
  await page.keyboard.press("Escape");
  await page.keyboard.press("4");
  await asText(".change h2");
  await asText(".change ins");

  await page.keyboard.press("3");
  await page.getByLabel("What do you want to know?").fill(markup);
  await page.keyboard.press("Enter");
  await sees(".run-head .badge", "finished");
  await asText(".run-head h1");
  await asText(".runs a");
  await (await sees(".tree a", "name of ")).click();
  await asText(".statement");
  await (await sees(".tree a", /^specialist-1approved/)).click();
  await (await sees(".step.call summary", "decompile")).click();
  await asText(".step.call pre");

  await page.goto(`${page.url().split("/swarm")[0]}/code/${encodeURIComponent(markup)}-missing`);
  await asText(".failure");
  refused(404);
  // Even a mistake of the page's own could not make markup of a string.
  const refusal = () => {
    try {
      document.createElement("div").innerHTML = "<b>";
    } catch (error) {
      return error.name;
    }
  };
  page.removeAllListeners("console");
  assert.equal(await page.evaluate(refusal), "TypeError");
});
