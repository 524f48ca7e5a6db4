// The address that `ui` gives a browser has a one-time code, which the page trades for the token.

import assert from "node:assert/strict";
import { browse } from "./browser.mjs";

await browse(async ({ page, sees }) => {
  await sees("a", "ledger");
  assert.doesNotMatch(page.url(), /login=/);
  await page.reload();
  await sees("a", "ledger");
});
