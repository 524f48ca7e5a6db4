// What the page says of a model that hangs, fails or saves nothing, and of caps. The question tells the model how to behave.

import assert from "node:assert/strict";
import { browse } from "./browser.mjs";
import { at } from "./ledger.mjs";

async function ask({ page, press, click }, question, caps = {}) {
  await press("3");
  await page.getByLabel("What do you want to know?").fill(question);
  for (const [label, value] of Object.entries(caps)) await page.getByLabel(label).first().fill(value);
  await click("Ask");
}

await browse({
  "a model that hangs": at("main", async (tools) => {
    await ask(tools, "Hang.");
    await tools.sees(".notice", /no reply for \d+ s/);
    await tools.click("Stop");
    await tools.sees(".run-head .badge", "stopping");
    await tools.shot("swarm-hanging");
    await tools.click("Stop without waiting");
    await tools.sees(".run-head .badge", "stopped");
  }),

  "a model that fails": at("main", async (tools) => {
    await ask(tools, "Fail.");
    await tools.sees(".notice", /being asked again.*out of order/);
    await tools.click("Stop");
    await tools.sees(".run-head .badge", "stopped");
  }),

  "a model that saves nothing": at("main", async ({ page, press, sees, click }) => {
    await press("3");
    await page.getByLabel("Most functions").fill("3");
    await click("Estimate");
    await click("Start");
    await sees(".run-head .badge", /incomplete|finished/);
    assert.equal(await page.locator(".run-head .badge").innerText(), "incomplete");
    await sees(".gauge", "0 of 3");
    await sees(".notice", "Not documented");
  }),

  "a cap above the server's": at("main", async (tools) => {
    await ask(tools, "Answer.", { "Most dollars": "50" });
    await tools.sees(".toast", "$5,");
    await tools.sees(".gauge", "of $5.00");
  }),

  "resuming with one cap keeps the other": at("main", async (tools) => {
    await ask(tools, "Answer.", { "Most dollars": "2", "Most tokens": "10" });
    await tools.click("Resume");
    await tools.page.locator("dialog").getByLabel("Most tokens").fill("900000");
    await tools.page.locator("dialog .primary").click();
    await tools.sees(".gauge", "of 900,000");
    assert.match(await (await tools.sees(".gauge", "Cost")).innerText(), /of \$2\.00/);
  }),

  "a question is kept while another tab is read": at("main", async ({ page, press, sees }) => {
    await press("3");
    await page.getByLabel("What do you want to know?").fill("What does it");
    await (await sees("nav a", "Code")).click();
    await sees(".toolbar h1", "main");
    await press("3");
    assert.equal(await page.getByLabel("What do you want to know?").inputValue(), "What does it");
  }),
});
