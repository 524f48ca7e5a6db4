// A key acts on the place that was chosen, and an address shows what it names.

import assert from "node:assert/strict";
import { browse, freshCopy, parameters, url } from "./browser.mjs";
import { at } from "./ledger.mjs";

await browse({
  "P patches the address that G went to": at("main", async ({ page, press, sees, close, goTo, call }) => {
    const { instructions } = await call("code_listing", { target: "main" });
    const sharing = instructions.filter(
      (it, index) => index > 0 && it.line === instructions[index + 1]?.line,
    );
    assert.ok(sharing.length > 5);
    for (const { address } of sharing.slice(-5)) {
      await goTo(address);
      await sees(`.assembly .related[data-at="${address}"]`);
      await page.waitForURL(`**/code/${address}`);
      await press("p");
      assert.equal(await (await sees("dialog h2")).innerText(), `Patch at ${address}`);
      await close();
    }
  }),

  "G and the filter take an address as the page prints it": at("main", async ({ page, sees, goTo, call }) => {
    const digits = (await call("code_listing", { target: "deposit" })).address.slice(2);
    await goTo(digits);
    await sees(".toolbar h1", "deposit");
    await page.locator(".lists [type=search]").fill(digits);
    await sees(".lists .count", /^1$/);
    await sees(".lists .entry", "deposit");
  }),

  "a row of data is its own place": at("main", async ({ page, press, sees, close, goTo, call }) => {
    const dynamic = (await call("list_sections", { filter: ".dynamic" })).items[0];
    await call("annotate", { edits: [{ action: "retype", target: dynamic.address, value: "uint64_t[8]" }] });
    await goTo(dynamic.address);
    const row = page.locator(".data .line:not(.object)").nth(1);
    await row.locator(".gutter").click();
    const address = `0x${await row.locator(".gutter").innerText()}`;
    for (const [key, title] of [
      ["p", "Patch"],
      [";", "Comment"],
    ]) {
      await press(key);
      assert.equal(await (await sees("dialog h2", title)).innerText(), `${title} at ${address}`);
      await close();
    }
  }),

  "after the wheel, a key acts on the name under the pointer": at("main", async ({ page, press, sees }) => {
    await page.setViewportSize({ width: 1440, height: 260 });
    const names = await page.locator(".pane.source").evaluate((element) => {
      element.scrollTop = 0;
      return [...element.querySelectorAll(".name:not(.field, .type, .string)")].map((it) => ({
        ...it.getClientRects()[0].toJSON(),
        text: it.textContent,
      }));
    });
    const room = await page.locator(".pane.source").evaluate((it) => it.scrollHeight - it.clientHeight);
    const covers = (upper, it) =>
      it.top > upper.top &&
      it.top - upper.top <= room &&
      it.text !== upper.text &&
      it.left < upper.x + 4 &&
      it.right > upper.x + 4;
    const upper = names.find(
      (own) => own.top > 110 && own.bottom < 220 && names.some((it) => covers(own, it)),
    );
    const lower = names.find((it) => covers(upper, it));
    await page.mouse.move(upper.x + 4, upper.y + upper.height / 2, { steps: 3 });
    await page.mouse.wheel(0, lower.top - upper.top);
    await page.waitForFunction(
      (top) => document.querySelector(".pane.source").scrollTop >= top - 1,
      lower.top - upper.top,
    );
    await press("n");
    assert.equal(await (await sees("dialog h2 code")).innerText(), lower.text);
  }),

  "a line without an instruction is not the function": at("main", async ({ page, press, sees, call }) => {
    const { instructions, lines } = await call("code_listing", { target: "main" });
    const first = Math.min(...instructions.filter((it) => it.mentions.length > 0).map((it) => it.line));
    const bare = lines.findIndex(
      (_, number) => number > first && !instructions.some((it) => it.line === number),
    );
    await page.locator(`.source [data-line="${bare}"] .gutter`).click();
    await press(";");
    assert.match(await (await sees("dialog h2")).innerText(), /^Comment at 0x/);
  }),

  "Back comes to the very line": at("main", async ({ page, sees, goTo }) => {
    const declaration = page.locator(".source .line").nth(3);
    await declaration.locator(".gutter").click();
    await goTo("deposit");
    await sees(".toolbar h1", "deposit");
    await page.goBack();
    await sees(".toolbar h1", "main");
    assert.equal(await (await sees(".source .line.selected")).getAttribute("data-line"), "3");
  }),

  "Enter opens a row of the list that was typed for": at("main", async ({ page, press, sees }) => {
    await page.locator(".lists [type=search]").fill("/^deposit$/");
    await press("Enter");
    await sees(".toolbar h1", "deposit");
  }),

  "Esc brings the whole list back": at("main", async ({ page, sees }) => {
    const whole = await (await sees(".lists .count", /\d/)).innerText();
    await page.locator(".lists [type=search]").fill("/^deposit$/");
    await sees(".lists .count", /^1$/);
    await page.locator(".lists [type=search]").press("Escape");
    await sees(".lists .count", new RegExp(`^${whole}$`));
  }),

  "X lists the uses of a variable and of a string": at("main", async ({ page, press, sees, close, shot }) => {
    const variable = page.locator(".source .variable").first();
    await variable.click();
    await press("x");
    await sees("dialog h2", `Uses of ${await variable.innerText()}`);
    await sees("dialog .entry", "deposit(");
    await shot("uses");
    await close();
    await (await sees(".source a.string", "%d")).hover();
    await press("x");
    await sees("dialog h2", "%d");
    await sees("dialog .entry", "printf(");
  }),

  "a bad address shows nothing of the last place": at(
    "main",
    async ({ page, sees, visit, refused, binary }) => {
      await sees("[aria-label=Callees] a", "deposit");
      await visit(binary, "code", "no_such_thing");
      assert.doesNotMatch(await (await sees(".failure", "no_such_thing")).innerText(), /list_functions/);
      refused(404);
      await page.locator(".toolbar h1, .around a").first().waitFor({ state: "detached" });
    },
  ),

  "a bad patch or finding is an error": at("main", async ({ page, sees, visit, call, binary }) => {
    const { preview } = await call("preview_patch", { target: "deposit", kind: "bytes", source: "31 c0 c3" });
    await call("apply_patch", { preview });
    await visit(binary, "patches", "none");
    await sees(".state", "There is no such patch");
    await visit(binary, "evidence", (await call("triage")).findings[0].id);
    await sees(".claim h1");
    await visit(binary, "evidence", "f999");
    await sees(".state", "no such finding");
    assert.ok(!(await page.locator(".claim h1").isVisible()));
  }),

  "Esc in a fresh tab does not leave the page": async ({ page, press, sees }) => {
    const binary = await freshCopy(parameters[0]);
    await sees("main > *");
    await page.goto("about:blank");
    await page.goto(new URL(`#/${binary}/code/main`, url).href);
    await sees(".source .selected");
    await press("Escape");
    await page.waitForTimeout(500);
    assert.ok(page.url().includes(binary), page.url());
  },
});
