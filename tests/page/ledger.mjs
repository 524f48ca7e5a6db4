// What the cases on the ledger program share.

import { callTool, freshCopy, parameters } from "./browser.mjs";

/** Gives a case a copy of the program for itself, opened at a function, and `call` for the tools on it. */
export function at(target, script) {
  return async (tools) => {
    const binary = await freshCopy(parameters[0]);
    const call = (tool, input) => callTool(tool, { binary, ...input });
    const edit = (action, target, value, variable) =>
      call("annotate", { edits: [{ action, target, value, variable }] });
    await tools.sees("main > *");
    await tools.visit(binary, "code", target);
    await tools.sees(".toolbar h1", target);
    await tools.sees(".source .selected");
    await script({ ...tools, binary, call, edit });
  };
}
