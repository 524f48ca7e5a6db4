// A whole job: from a dropped file, through its types and data, to a report, a patched copy and an empty store.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { pathToFileURL } from "node:url";
import { browse, parameters } from "./browser.mjs";

const [file] = parameters;

await browse(async ({ page, press, sees, shot, type, close, closed, goTo, click, drop, download }) => {
  await sees(".state", "The store is empty");
  await drop("shop é", readFileSync(file));
  await sees(".verdict", /suspicious from \d+, malicious from \d+/);

  // One box finds a string, and the C and the number that go with it.
  await press("s");
  const query = page.getByLabel("Search the program");
  await query.fill("0x7b1");
  await sees("[aria-label=Constants] a");
  await query.fill("73 6f 6c 64 20");
  await sees("[aria-label=Bytes] a");
  await query.fill("char var_");
  await (await sees("[aria-label=C] a", "char var_")).click();
  await sees(".source .selected", "char var_");
  await press("s");
  await query.fill("sold out");
  await sees("[aria-label=Strings] mark", "sold out");
  const hit = await sees("[aria-label=C] a", "puts(");
  await shot("search");
  await hit.click();
  await sees(".source .selected", "sold out");
  await type("n", "sell");
  await sees(".toolbar h1", "sell");
  await sees(".checked", /agrees.*no proof/);

  // The struct that was inferred is named, and so are its fields.
  const field = await sees(".source .field", "field_c");
  await field.click();
  await type("n", "stock");
  await sees(".source .field.twin", "stock");
  await press("y");
  await page.locator("dialog input").fill("uint32_t");
  await press("Enter");
  await sees(".toast ins", "uint32_t stock");
  await press("x");
  await sees("dialog .entry", "read");
  await sees("dialog .entry", "write");
  await shot("field-uses");
  await close();
  await (await sees(".source a.type", "struct_")).click();
  await sees(".member", "stock");
  await click("Name it");
  await page.locator("dialog input").fill("item");
  await press("Enter");
  await sees("h1", /^item$/);
  await click("Add");
  await page.getByLabel("Its offset").fill("0x10");
  await page.getByLabel("A C type").fill("void (*)(void)");
  await page.getByLabel("Its name").fill("announce");
  await press("Enter");
  await sees(".member", "announce");
  await (await sees(".member .name", "field_0")).click();
  await type("n", "title");
  await sees(".member .name", "title");
  await press("y");
  await page.locator("dialog input").fill("const char *");
  await press("Enter");
  await sees(".member", /title.*char \*/);
  await shot("types");
  await click("+ New type");
  await page.locator("dialog textarea").fill("enum size {\n  SMALL = 1\n};");
  await shot("declare");
  await press("Control+Enter");
  await sees("h1", /^size$/);
  await click("Add");
  await page.getByLabel("Its name").fill("LARGE");
  await page.getByLabel("Its value").fill("2");
  await press("Enter");
  await sees(".member", /0x2\s*LARGE/);

  // A table shows its pointers without a type, and its members with one.
  await goTo("main");
  await sees(".toolbar h1", "main");
  await press("k");
  await sees(".frame .member .variable");
  await shot("frame");
  await press("c");
  await sees(".graph .function", "sell");
  await shot("calls");
  await press("Space");
  await (await sees(".source .line:has-text('sell(') a.name", "data_")).click();
  await sees(".data .own a.string", "kettle");
  await page.mouse.move(0, 0);
  await type("y", "struct item[3]");
  await sees(".data .line", '[2].title = "teapot"');
  await sees(".data .line", "[1].stock = 7");
  await sees(".data .neighbour");
  await shot("data-typed");
  await (await sees(".data .line:has-text('[0].announce') a.name")).click();
  await sees(".source .line", "Roll up");
  await press("Escape");
  await (await sees(".data a.string", "teapot")).click();
  await sees(".data .object", "7 bytes");
  await press("h");
  assert.equal(await (await sees(".hex .pairs .selected")).innerText(), "74");
  await press("ArrowRight");
  await sees(".hex .pairs .selected", "65");
  await shot("hex");
  await press("p");
  await page.getByLabel("Kind").selectOption("bytes");
  await page.getByLabel("Assembly, hex or C").fill("45");
  await press("Enter");
  await click("Apply");
  await sees("h1", "A patch of");
  assert.equal(await download("Download the patched file"), "shop é-patched");
  await press("2");
  await sees(".toolbar h1");
  await press("h");
  await page.locator(".hex").evaluate((it) => it.scrollTo(0, 0));
  await sees(".hex .entry", "ELF");

  // Notes go out and come in again, and so does a header as Windows saves it.
  await press("d");
  await shot("files");
  const names = [];
  for (const format of [
    "HTML",
    "Markdown",
    "Text",
    "JSON",
    "STIX",
    "MISP",
    "YARA draft",
    "CSV",
    "As a C project",
    "For reswarm",
  ])
    names.push(await download(format));
  assert.equal(new Set(names).size, 10);
  await click("Remove it");
  await sees("dialog .warning", /loses \d+ changes/);
  await shot("remove");
  await click("Remove");
  await sees(".toast", "Removed shop é");
  await sees("a.binary", "shop é-patched");
  await drop("shop é", readFileSync(file));
  await sees(".verdict");
  await drop("notes.json", readFileSync(names.at(-1)));
  await sees("dialog .edit", "sell");
  await shot("import");
  await click("Import");
  await closed();
  await drop(
    "shop é.h",
    Buffer.from("\ufeff#include <stdint.h>\r\nstruct till { uint64_t total; };\r\n", "utf16le"),
  );
  await sees("dialog .edit", "till");
  await click("Import");
  await closed();
  await sees(".toast", /Imported \d+ edit/);
  await goTo("sell");
  await sees(".source .field", "stock");

  await page.setViewportSize({ width: 375, height: 700 });
  await page.goto(pathToFileURL(names[0]).href);
  await sees("h1", "shop é");
  const overflow = await page.evaluate(() => {
    for (const it of document.querySelectorAll("details")) it.open = true;
    return document.documentElement.scrollWidth - document.documentElement.clientWidth;
  });
  assert.equal(overflow, 0);
});
