// From a finding about an Android manifest to the class that it declares, and on to a method.

import { browse } from "./browser.mjs";

await browse(async ({ page, shot, sees }) => {
  await (await sees("a.finding", "Starts when the device does")).click();
  await (await sees("a.button", "Show the code at")).click();
  await sees(".data .line", "class lookalike.Spy : android.content.BroadcastReceiver");
  await shot("class");
  await (await sees(".data a.name", "Spy.onReceive")).click();
  await sees(".toolbar h1", "org.example.lookalike.Spy.onReceive");
  await page.goBack();
  await sees(".data a.name", "Spy.onReceive");
});
