// Opens files: by an id or a path, or by sending their bytes.

import { call, Refusal } from "./api.js";
import { dialog } from "./dialog.js";
import { button, fill, h } from "./dom.js";
import { bytes } from "./format.js";
import { failure, loading } from "./states.js";

/** A browser's strings cannot hold much more in Base64. */
const MAX_SENT = 280 << 20;

/**
 * The store has no name for a file that is no program, so the browser keeps it.
 * @param {string} sha256
 */
function nameKey(sha256) {
  return `reswarm.name.${sha256}`;
}

/**
 * @param {string} binary @param {AbortSignal} [signal]
 * @returns {Promise<Subject>}
 */
export async function open(binary, signal) {
  try {
    const program = await call("open_binary", { binary }, signal);
    return { id: program.id, name: program.file_name, sha256: program.sha256, program };
  } catch (error) {
    if (!(error instanceof Refusal) || error.code !== "unsupported_file") throw error;
    const file = await call("identify", { binary }, signal);
    if (file.format !== "zip") throw error;
    if (binary !== file.sha256) localStorage.setItem(nameKey(file.sha256), binary.replace(/.*[\\/]/, ""));
    const name = localStorage.getItem(nameKey(file.sha256)) ?? "Archive";
    return { id: file.sha256, name, sha256: file.sha256, program: null };
  }
}

/** @param {File} file @returns {Promise<string>} */
function base64(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(String(reader.result).replace(/^data:(?:[^,]*,)?/, ""));
    reader.onerror = () => reject(new Error(`${file.name} cannot be read. A folder cannot be opened here.`));
    reader.readAsDataURL(file);
  });
}

/**
 * Returns the id of the last, or nothing if one failed.
 * @param {File[]} files
 */
export async function send(files) {
  const [body, control] = [h("div"), new AbortController()];
  const box = dialog("Opening", "", body);
  box.addEventListener("close", () => control.abort());
  let last = "";
  try {
    for (const file of files) {
      fill(body, loading(`${file.name}, ${bytes(file.size)}`));
      if (file.size > MAX_SENT) throw new Error(`${file.name} is too large to send. Open it by its path.`);
      const { id, sha256 } = await call(
        "add_file",
        { name: file.name, base64: await base64(file) },
        control.signal,
      );
      if (!id) localStorage.setItem(nameKey(sha256), file.name);
      last = id ?? sha256;
    }
    box.close();
    return last;
  } catch (error) {
    fill(
      body,
      failure(
        error,
        button("Close", () => box.close()),
      ),
    );
    return "";
  }
}

/** @param {(id: string) => void} then */
export function choose(then) {
  const input = h("input", { type: "file", multiple: true });
  input.addEventListener("change", async () => {
    const id = await send([...(input.files ?? [])]);
    if (id) then(id);
  });
  input.click();
}
