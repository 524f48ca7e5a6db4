// Each screen says what is so.

import assert from "node:assert/strict";
import { browse, freshCopy, parameters } from "./browser.mjs";
import { at } from "./ledger.mjs";

async function preview({ page, press }, kind, source) {
  await press("p");
  await page.getByLabel("Kind").selectOption(kind);
  await page.getByLabel("Assembly, hex or C").fill(source);
  await press("Enter");
}

await browse({
  "a preview shows the inputs that differ": at("deposit", async (tools) => {
    await preview(tools, "bytes", "31 c0 c3");
    await tools.sees("dialog .finding", /[1-9]\d* of the \d+ inputs that ran give another outcome/);
    await tools.sees("dialog .badge", "differs");
    await tools.shot("patch-differences");
  }),

  "a preview says that no input ran": at("traps", async (tools) => {
    await preview(tools, "assembly", "nop");
    await tools.sees("dialog .finding", /None of the \d+ inputs ran/);
  }),

  "a nop over a return is not passed": at("deposit", async (tools) => {
    const { instructions } = await tools.call("code_listing", { target: "deposit" });
    const last = instructions.findLast((it) => it.text.startsWith("ret"));
    await (await tools.sees(`.assembly [data-at="${last.address}"] .gutter`)).click();
    await preview(tools, "assembly", "nop");
    await tools.sees("dialog h2", "A check blocks this patch");
  }),

  "a change that is undone and redone stands": at(
    "deposit",
    async ({ page, press, sees, type, click, call, shot }) => {
      await type("n", "pay_in");
      await sees(".toolbar h1", "pay_in");
      await press("4");
      const renaming = page.locator(".change", { has: page.locator("ins", { hasText: /^pay_in$/ }) }).last();
      await renaming.getByRole("button", { name: "Undo" }).click();
      await click("Redo");
      await page.locator(".change").nth(2).waitFor();
      assert.ok(!(await renaming.getAttribute("class")).includes("undone"));
      assert.equal(await page.getByRole("button", { name: "Redo" }).count(), 0);
      await shot("history-redone");
      await renaming.getByRole("button", { name: "Undo" }).click();
      await click("Redo");
      await page.locator(".change").nth(4).waitFor();
      assert.equal((await call("list_functions", { filter: "pay_in" })).total, 1);
    },
  ),

  "history and undo speak in names": at("deposit", async ({ page, press, sees, type, edit }) => {
    await edit("comment", "main", "Elsewhere.");
    await (await sees(".source .variable", "amount")).click();
    await type("n", "cents");
    await sees(".toast .edit", /cents in deposit\s*amount → cents/);
    await page.mouse.move(0, 0);
    await press("4");
    await page.getByLabel("Filter the changes").fill("amount");
    await page.locator(".change", { hasText: "Elsewhere." }).waitFor({ state: "detached" });
    await sees(".change .edit", /cents in deposit\s*amount → cents/);
    await page.locator(".change").getByRole("button", { name: "Undo" }).click();
    await sees(".toast", /Undid 1 edit.*in deposit\s*cents → amount/);
  }),

  "two patches of a place are undone in turn": at("deposit", async ({ page, press, sees, call }) => {
    for (const source of ["31 c0 c3", "b0 01 c3"])
      await call("apply_patch", {
        preview: (await call("preview_patch", { target: "deposit", kind: "bytes", source })).preview,
      });
    await press("5");
    await sees(".side .badge", "replaced");
    for (const left of [1, 0]) {
      await page.locator(".side a:not(:has(.badge))").click();
      await page.locator("main").getByRole("button", { name: "Undo" }).click();
      await page
        .locator(".side .badge", { hasText: "undone" })
        .nth(1 - left)
        .waitFor();
      assert.equal((await call("list_patches")).items.filter((it) => !it.ended_by).length, left);
    }
  }),

  "a misspelt struct is not saved in silence": at(
    "deposit",
    async ({ page, press, sees, type, closed, shot }) => {
      await (await sees(".source .variable", "account")).click();
      await type("y", "struct acount *");
      await sees("dialog .failure", "acount");
      await sees(".source .line", "->state");
      await page.getByLabel("Types to declare").fill("struct acount { char before[32]; int standing; };");
      await shot("declare-in-place");
      await press("Control+Enter");
      await closed();
      await sees(".source .line", "->standing");
    },
  ),

  "a declaration in use is not undone": at("deposit", async ({ page, press, sees, edit, refused }) => {
    await edit("declare", undefined, "struct short_one { char before[32]; int standing; };");
    await edit("retype", "deposit", "struct short_one *", "account");
    await press("4");
    await page.locator(".change", { hasText: "standing" }).getByRole("button", { name: "Undo" }).click();
    await sees(".toast .failure", /short_one.*deposit/);
    refused(409);
  }),

  "carrying notes over shows what conflicts, and can overwrite it": at("deposit", async (tools) => {
    const { page, sees, visit, click, binary, call, edit } = tools;
    // No function differs.
    const other = await freshCopy(parameters[0]);
    await edit("comment", "deposit", "Newer.");
    await call("annotate", {
      binary: other,
      edits: [{ action: "comment", target: "deposit", value: "Older." }],
    });
    await visit(binary, "compare", other);
    await click("Carry notes over");
    await sees("dialog .card", /deposit\s*Older. → Newer./);
    await tools.shot("carry-over");
    await page.getByLabel("What is already set").selectOption("overwrite");
    await page.locator("dialog .primary").click();
    await sees(".toast", "Carried 1 edit,");
    assert.equal((await call("code_listing", { binary: other, target: "deposit" })).comment, "Newer.");
  }),

  "Compare follows a rename, and can be filtered": at(
    "deposit",
    async ({ page, sees, visit, binary, call, edit }) => {
      const other = await freshCopy(parameters[1]);
      const { items } = await call("diff_functions", { other, context: -1 });
      const changed = items.find((it) => it.address && it.other_address);
      await visit(binary, "compare", other);
      await sees(".side a", changed.name);
      await edit("rename", changed.address, "followed");
      await sees(".side a", "followed");
      await page.getByLabel("Filter the differences").fill("follow");
      assert.ok(items.length > 1);
      assert.equal(await page.locator(".side a:visible").count(), 1);
    },
  ),

  "Overview follows a rename": at("main", async ({ press, sees, edit }) => {
    await press("1");
    await sees(".verdict");
    await edit("rename", "main", "start_here");
    await sees(".card:has-text('Functions to read first') .finding", "start_here");
  }),

  "a server that is started again has another address": at("main", async ({ page, sees, refused }) => {
    // Its token is then one that the server does not know.
    await page.evaluate(() => {
      localStorage.setItem("reswarm.token", "of the last server");
      document.dispatchEvent(new Event("visibilitychange"));
    });
    await sees(".badge", "Open the new address");
    refused(401);
  }),

  "every tab fits 800 pixels, and every badge can be read": at("main", async ({ page, sees }) => {
    await page.setViewportSize({ width: 800, height: 600 });
    for (const it of await page.locator(".bar a, .bar button, .toolbar button").all()) {
      const { x, width } = await it.boundingBox();
      assert.ok(x + width <= 800, await it.innerText());
    }
    await sees(".bar nav a", "Compare");
    const contrasts = () =>
      ["medium", "high", "low", "passed", "undone"].map((tone) => {
        const badge = Object.assign(document.createElement("span"), { className: "badge" });
        badge.dataset.tone = tone;
        document.querySelector(".bar").append(badge);
        const context = document.createElement("canvas").getContext("2d", { willReadFrequently: true });
        const luminance = (...layers) => {
          for (const it of layers) {
            context.fillStyle = it;
            context.fillRect(0, 0, 1, 1);
          }
          const linear = [...context.getImageData(0, 0, 1, 1).data].map(
            (it) => ((it / 255 + 0.055) / 1.055) ** 2.4,
          );
          return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2] + 0.05;
        };
        const [own, around] = [badge, badge.parentElement].map((it) => getComputedStyle(it));
        const ratio = luminance(own.color) / luminance(around.backgroundColor, own.backgroundColor);
        return Math.max(ratio, 1 / ratio);
      });
    for (const theme of ["light", "dark"]) {
      await page.evaluate((it) => Object.assign(document.documentElement.dataset, { theme: it }), theme);
      for (const ratio of await page.evaluate(contrasts)) assert.ok(ratio >= 4.5, `${theme}: ${ratio}`);
    }
  }),
});
