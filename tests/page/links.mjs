// Handlers and virtual calls are links, warnings stand at their lines, and library code can be hidden.

import assert from "node:assert/strict";
import { browse, callTool, freshCopy, parameters } from "./browser.mjs";
import { at } from "./ledger.mjs";

await browse({
  "a handler and a virtual call": at("main", async ({ page, sees, shot }) => {
    await (await sees(".source a.keyword", "try")).click();
    await sees(".source .selected", "catch");
    const target = await sees(".source .targets a, .source a.name", "Triangle::area");
    await shot("handlers");
    await target.click();
    await sees(".toolbar h1", "Triangle::area");
    await page.locator(".lists .option input").check();
    await page.locator(".lists .thunk").first().waitFor({ state: "detached" });
    await sees(".lists .entry", "main");
  }),

  "a warning": async ({ page, press, sees, visit, shot }) => {
    const binary = await freshCopy(parameters[1]);
    // Without its second parameter, its C is wrong.
    await callTool("annotate", {
      binary,
      edits: [{ action: "prototype", target: "deposit", value: "int f(void *a)" }],
    });
    await sees("main > *");
    await visit(binary, "code", "deposit");
    await sees(".checked .badge", /\d warning/);
    await press("w");
    const { warnings } = await callTool("code_listing", { binary, target: "deposit" });
    const line = await (await sees(".source .doubt.selected")).innerText();
    assert.ok(
      warnings.some((it) => line.includes(it.message)),
      line,
    );
    assert.equal(await page.locator(".source .doubt").count(), warnings.length);
    await shot("warning");
  },
});
