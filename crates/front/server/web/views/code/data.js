// Draws an object of data between its neighbours, and a function's stack frame.

import { call } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { bytes, count } from "../../lib/format.js";
import { chunked, lazyLine } from "../../lib/lazy.js";
import { link } from "../../lib/route.js";
import { empty } from "../../lib/states.js";
import { coloured } from "../../lib/text.js";
import { name } from "./lines.js";

/** @param {string} binary @param {DataRow} row */
function dataLine(binary, { address, size, path, member, type, value, points_to, label, comment }) {
  return lazyLine({ "data-at": address, "data-size": size }, () => {
    const start = member ? path.lastIndexOf(".") + 1 : path.length;
    const place = [path.slice(0, start), member && name(binary, { text: path.slice(start), member })];
    const text = type
      ? ""
      : value.replace(/ ?(\w\w)/g, (_, it) => String.fromCharCode(Number.parseInt(it, 16)));
    const shown = points_to
      ? name(binary, { text: value, address: points_to })
      : type
        ? coloured(value)
        : [value.padEnd(49), h("span", "string", text.replace(/[^ -~]/g, "·"))];
    return [
      h("span", "gutter", address.slice(2)),
      h(
        "code",
        { title: type },
        path && [place, " = "],
        shown,
        label && h("span", "remark", "  ← ", name(binary, { text: label, address })),
        comment && h("span", "remark", `  // ${comment}`),
      ),
    ];
  });
}

/** @param {string} binary @param {string} target @param {AbortSignal} signal */
export async function dataObject(binary, target, signal) {
  const page = (/** @type {string | null} */ cursor) =>
    call("data_listing", { binary, target, cursor, limit: 10_000 }, signal);
  const data = await page(null);
  let { items, next_cursor: cursor } = data;
  while (cursor) {
    const more = await page(cursor);
    [items, cursor] = [items.concat(more.items), more.next_cursor];
  }
  /** @param {{address: string, name: string}} it */
  const neighbour = ({ address, name: text }) =>
    h(
      "div",
      "neighbour",
      h("span", "gutter", address.slice(2)),
      h("code", "", name(binary, { text, address })),
    );
  const heading = h(
    "div",
    { class: "line object", "data-object": data.address },
    h("span", "gutter", data.address.slice(2)),
    h(
      "code",
      "",
      name(binary, { text: data.name, address: data.address }),
      data.type && [": ", coloured(data.type)],
      h("span", "remark", `  ${count(data.size)} bytes${data.type ? "" : ", with no type"}`),
    ),
  );
  const rest = `0x${(BigInt(data.address) + BigInt(data.listed)).toString(16)}`;
  const cut =
    data.listed < data.size &&
    h(
      "p",
      "note",
      h(
        "a",
        { href: link([binary, "code", rest], { hex: "1" }) },
        `The other ${bytes(data.size - data.listed)} in hex`,
      ),
    );
  const rows = chunked(items.map((it) => dataLine(binary, it)));
  const content = [
    data.before.map(neighbour),
    h("div", "own", heading, rows, cut),
    data.after.map(neighbour),
  ];
  return { content, name: data.name, address: data.address, type: data.type };
}

/** @param {string} binary @param {string} target @param {AbortSignal} signal */
export async function stackFrame(binary, target, signal) {
  const { variables } = await call("stack_frame", { binary, target }, signal);
  if (variables.length === 0) return empty("No variable is on the stack");
  const offset = (/** @type {number} */ it) => `${it < 0 ? "-" : "+"}0x${Math.abs(it).toString(16)}`;
  let end = variables[0].offset;
  const lines = variables.map(({ id, offset: start, size, name: text, type, is_parameter }) => {
    const gap =
      start > end &&
      h(
        "div",
        "member gap",
        h("code", "", offset(end)),
        h("span"),
        h("span"),
        h("small", "", `${start - end} bytes`),
      );
    end = Math.max(end, start + size);
    return [
      gap,
      h(
        "div",
        "line member",
        h("code", "number", offset(start)),
        h("code", "", name(binary, { text, variable: id, type })),
        h("code", "", coloured(type)),
        h("small", "", `${size} bytes`, is_parameter && ", a parameter"),
      ),
    ];
  });
  return [h("p", "note", "Offsets count from the stack pointer at the function's entry."), lines];
}
