// Files in and out: opening one by an id or a path, sending its bytes, and saving a download.

import { call, Refusal } from "./api.js";
import { dialog } from "./dialog.js";
import { button, fill, h } from "./dom.js";
import { bytes } from "./format.js";
import { failure, loading } from "./states.js";

/** A browser's strings cannot hold much more in Base64. */
const MAX_SENT = 280 << 20;
/** A browser reads what it downloads after the click, and does not say when it has. */
const DOWNLOAD_KEPT_MS = 60_000;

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
    const { sha256, format, size } = await call("identify", { binary }, signal);
    const { items } = await call("list_files", { limit: 10_000 }, signal);
    const name = items.find((it) => it.sha256 === sha256)?.file_name ?? "A file without a name";
    const why = error.message.replace(`${binary}: `, "");
    return { id: sha256, name, sha256, program: null, plain: { format, size, why } };
  }
}

/** @param {File} file @returns {Promise<string>} */
export function base64(file) {
  if (file.size > MAX_SENT) throw new Error(`${file.name} is too large to send. Open it by its path.`);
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
      const { id, sha256 } = await call(
        "add_file",
        { name: file.name, base64: await base64(file) },
        control.signal,
      );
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

/** @param {(files: File[]) => unknown} then */
export function pick(then) {
  const input = h("input", { type: "file", multiple: true });
  input.addEventListener("change", () => then([...(input.files ?? [])]));
  input.click();
}

/** @param {(id: string) => void} then */
export function choose(then) {
  pick(async (files) => {
    const id = await send(files);
    if (id) then(id);
  });
}

/**
 * Its type is never the one that it really has, so that no browser shows a sample's text as a page of ours.
 * @param {Results["download"]} download
 */
export function save({ file_name, base64 }) {
  const text = atob(base64);
  const content = new Uint8Array(text.length);
  for (let index = 0; index < text.length; index++) content[index] = text.charCodeAt(index);
  const href = URL.createObjectURL(new Blob([content], { type: "application/octet-stream" }));
  h("a", { href, download: file_name }).click();
  setTimeout(() => URL.revokeObjectURL(href), DOWNLOAD_KEPT_MS);
}
