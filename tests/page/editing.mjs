// Keys act on the place that was chosen, typed text is kept, and each screen says what is so.

import assert from "node:assert/strict";
import { browse, url } from "./browser.mjs";

await browse(async ({ page, shot, sees, refused, type }) => {
  const press = (key) => page.keyboard.press(key);
  const close = async () => {
    await press("Escape");
    await page.locator("dialog").waitFor({ state: "detached" });
  };
  const goTo = async (target) => {
    await type("g", target);
    await page.locator("dialog").waitFor({ state: "detached" });
  };
  await sees("nav a", "Compare");
  const [binary] = page.url().match(/[\da-f]{16,}/);
  /** A call by someone else, while the page is open. */
  const call = async (tool, input) => {
    const headers = { authorization: `Bearer ${url.match(/token=([^&]+)/)[1]}` };
    const init = { method: "POST", headers, body: JSON.stringify({ binary, ...input }) };
    const response = await fetch(new URL(`/api/v1/tools/${tool}`, url), init);
    assert.ok(response.ok, await response.clone().text());
    return response.json();
  };

  // P patches the very address that G went to, also where its line of C has others.
  await goTo("main");
  await sees(".toolbar h1", "main");
  const { instructions, lines } = await call("code_listing", { target: "main" });
  const sharing = instructions.filter((it, index) => index > 0 && it.line === instructions[index + 1]?.line);
  assert.ok(sharing.length > 5);
  for (const { address } of sharing.slice(-5)) {
    await goTo(address);
    await sees(`.assembly .related[data-at="${address}"]`);
    await page.waitForURL(`**/code/${address}`);
    await press("p");
    assert.equal(await (await sees("dialog h2")).innerText(), `Patch at ${address}`);
    await close();
  }

  // A comment on a line without an instruction is not the function's.
  const first = Math.min(...instructions.filter((it) => it.mentions.length > 0).map((it) => it.line));
  const bare = lines.findIndex(
    (_, number) => number > first && !instructions.some((it) => it.line === number),
  );
  await page.locator(`.source [data-line="${bare}"] .gutter`).click();
  await press(";");
  assert.match(await (await sees("dialog h2")).innerText(), /^Comment at 0x/);
  await close();

  // After the wheel, a key acts on the name that has come under the pointer.
  await page.setViewportSize({ width: 1440, height: 400 });
  const pane = page.locator(".pane.source");
  const names = await pane.evaluate((element) => {
    element.scrollTop = 0;
    return [...element.querySelectorAll(".name")].map((it) => ({
      ...it.getClientRects()[0].toJSON(),
      text: it.textContent,
    }));
  });
  const covers = (upper, it) =>
    it.top > upper.top && it.text !== upper.text && it.left < upper.x + 4 && it.right > upper.x + 4;
  const upper = names.find((own) => names.some((it) => covers(own, it)));
  const lower = names.find((it) => covers(upper, it));
  await page.mouse.move(upper.x + 4, upper.y + upper.height / 2, { steps: 3 });
  await page.mouse.wheel(0, lower.top - upper.top);
  await page.waitForFunction(
    (top) => document.querySelector(".pane.source").scrollTop >= top - 1,
    lower.top - upper.top,
  );
  await press("n");
  assert.equal(await (await sees("dialog h2 code")).innerText(), lower.text);
  await close();
  await page.setViewportSize({ width: 1440, height: 860 });
  await page.mouse.move(0, 0);

  // A row of data is its own place.
  await goTo((await call("list_strings", { limit: 1 })).items[0].address);
  const row = page.locator(".data .line").nth(1);
  await row.click();
  await press("p");
  assert.equal(
    await (await sees("dialog h2")).innerText(),
    `Patch at 0x${await row.locator(".gutter").innerText()}`,
  );
  await close();

  // Enter opens a row of the list that was typed for, and Esc brings the whole list back.
  const whole = await (await sees(".lists .count", /\d/)).innerText();
  await page.locator(".lists input").fill("/^deposit$/");
  await press("Enter");
  await sees(".toolbar h1", "deposit");
  await sees(".lists .count", /^1$/);
  await page.locator(".lists input").press("Escape");
  await sees(".lists .count", new RegExp(`^${whole}$`));

  // A stray click keeps the box, and a comment that came meanwhile is shown before it is replaced.
  await press(";");
  await page.locator("dialog textarea").fill("Mine.");
  await page.mouse.click(1400, 840);
  await call("annotate", { edits: [{ action: "comment", target: "deposit", value: "Theirs." }] });
  await page.locator("dialog textarea").press("Enter");
  await sees("dialog .failure", "Theirs.");
  await press("Enter");
  await sees(".source .remark", "// Mine.");

  // A patch that was previewed and left is there again.
  await press("p");
  await page.getByLabel("Kind").selectOption("bytes");
  await page.getByLabel("Assembly, hex or C").fill("31 c0 c3");
  await press("Enter");
  await sees("dialog .finding", /inputs that ran give another outcome|None of the \d+ inputs ran/);
  await sees("dialog .badge", /differs|not run/);
  await shot("patch-differences");
  await close();
  await press("p");
  assert.equal(await page.getByLabel("Assembly, hex or C").inputValue(), "31 c0 c3");
  assert.equal(await page.getByLabel("Kind").inputValue(), "bytes");
  await close();

  // The name in a prototype is taken too.
  await press("y");
  const prototype = page.locator("dialog textarea");
  await prototype.fill((await prototype.inputValue()).replace("deposit", "pay_in"));
  await press("Enter");
  await sees(".toolbar h1", "pay_in");

  // A change that is undone and redone stands, and can be undone again.
  await press("4");
  const renaming = page.locator(".change", { has: page.locator("ins", { hasText: /^pay_in$/ }) }).last();
  await renaming.getByRole("button", { name: "Undo" }).click();
  await sees(".toast del", "pay_in");
  await page.getByRole("button", { name: "Redo" }).click();
  await sees(".change .badge", "redoes");
  assert.ok(!(await renaming.getAttribute("class")).includes("undone"));
  assert.equal(await page.getByRole("button", { name: "Redo" }).count(), 0);
  await shot("history-redone");
  await renaming.getByRole("button", { name: "Undo" }).click();
  await page.getByRole("button", { name: "Redo" }).click();
  await page.getByRole("button", { name: "Redo" }).waitFor({ state: "detached" });
  assert.equal((await call("list_functions", { filter: "pay_in" })).total, 1);

  await page.evaluate((hash) => location.assign(hash), `#/${binary}/patches/none`);
  await sees(".state", "There is no such patch");

  // Carrying notes over shows what conflicts, and can overwrite it. The comparison follows a rename.
  const other = (await call("list_binaries", { binary: undefined })).items.find((it) => it.id !== binary).id;
  const { items: differences } = await call("diff_functions", { other, context: -1 });
  const changed = differences.find((it) => it.address && it.other_address);
  await page.evaluate((hash) => location.assign(hash), `#/${binary}/compare/${other}`);
  await sees(".side a", changed.name);
  await call("annotate", { edits: [{ action: "rename", target: changed.address, value: "followed" }] });
  await sees(".side a", "followed");
  await call("carry_over", { binary: other, other: binary });
  await call("annotate", { edits: [{ action: "comment", target: "pay_in", value: "Newer." }] });
  await page.getByRole("button", { name: "Carry notes over" }).click();
  await sees("dialog .card", "Newer.");
  await shot("carry-over");
  await page.getByLabel("What is already set").selectOption("overwrite");
  await page.locator("dialog .primary").click();
  await sees(".toast", "Carried 1 edit,");
  assert.equal((await call("code_listing", { binary: other, target: "pay_in" })).comment, "Newer.");

  // A server that is started again has another token.
  await page.route("**/api/v1/events", (route) => route.fulfill({ status: 401, json: { error: {} } }), {
    times: 1,
  });
  await page.evaluate(() => document.dispatchEvent(new Event("visibilitychange")));
  await sees(".badge", "Open the new address");
  refused(401);
});
