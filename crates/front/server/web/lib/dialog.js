// Dialogs and forms. A form that fails stays, with what was typed and the reason.

import { button, fill, h } from "./dom.js";
import { coalesced, failure } from "./states.js";

/** @param {Field} field */
function control(field) {
  const { name, placeholder, options, rows, suggest } = field;
  const common = { name, placeholder, spellcheck: "false", autocomplete: "off" };
  if (options)
    return [
      h(
        "select",
        { name },
        options.map((it) => h("option", { selected: it === field.value }, it)),
      ),
    ];
  const type = field.isNumber ? "number" : field.isSecret ? "password" : "text";
  const input = rows
    ? h("textarea", { ...common, rows })
    : h("input", { ...common, type, min: 0, step: "any" });
  input.value = field.value ?? "";
  if (!suggest) return [input];
  const list = h("datalist", { id: `${name}-suggestions` });
  const offer = async () =>
    fill(
      list,
      (await suggest(input.value).catch(() => [])).map((value) => h("option", { value })),
    );
  input.setAttribute("list", list.id);
  input.addEventListener("input", coalesced(offer));
  return [input, list];
}

/**
 * @param {Field[]} fields @param {string} action
 * @param {(values: Record<string, string>) => Promise<unknown>} submit @param {Child} [more] further buttons
 */
export function form(fields, action, submit, more) {
  const [problem, send] = [h("div", "problem"), h("button", "primary", action)];
  /** @param {SubmitEvent} event */
  const onsubmit = async (event) => {
    event.preventDefault();
    if (send.ariaBusy === "true") return;
    send.ariaBusy = "true";
    problem.replaceChildren();
    const values = Object.fromEntries(
      [...new FormData(element)].map(([name, value]) => [name, String(value)]),
    );
    await submit(values).catch((error) => fill(problem, failure(error)));
    send.ariaBusy = "false";
  };
  /** @param {KeyboardEvent} event */
  const onkeydown = (event) => {
    if (
      event.key !== "Enter" ||
      event.shiftKey ||
      event.isComposing ||
      !(event.target instanceof HTMLTextAreaElement)
    )
      return;
    event.preventDefault();
    element.requestSubmit();
  };
  const labels = fields.map((it) =>
    h("label", it.isNumber ? "short" : "", h("span", "", it.label), control(it)),
  );
  const element = h("form", { onsubmit, onkeydown }, labels, problem, h("div", "actions", more, send));
  return element;
}

/** @param {Child} title @param {string} kind @param {Child[]} content */
export function dialog(title, kind, ...content) {
  const element = h(
    "dialog",
    { class: kind, closedby: "any", "aria-labelledby": "dialog-title" },
    h("h2", { id: "dialog-title" }, title),
    content,
  );
  // Once something has been typed, a stray click outside does not throw it away.
  element.addEventListener("input", () => element.setAttribute("closedby", "closerequest"));
  element.addEventListener("close", () => element.remove());
  document.body.append(element);
  element.showModal();
  return element;
}

/**
 * @param {{title: Child, note?: Child, fields?: Field[], action: string, near?: Element | null, kind?: string}} request
 * @param {(values: Record<string, string>) => Promise<unknown>} submit
 */
export function ask({ title, note, fields = [], action, near, kind = "" }, submit) {
  const cancel = button("Cancel", () => element.close());
  const content = form(fields, action, (values) => submit(values).then(() => element.close()), cancel);
  const element = dialog(title, near ? "beside" : kind, note && h("div", "note", note), content);
  const first = element.querySelector("input, textarea");
  if (first instanceof HTMLInputElement || first instanceof HTMLTextAreaElement) first.select();
  /** @type {HTMLElement | null} */ (first ?? element.querySelector(".primary"))?.focus();
  if (!near) return;
  const [place, own] = [near.getBoundingClientRect(), element.getBoundingClientRect()];
  const fitsBelow = place.bottom + own.height + 90 < innerHeight;
  element.style.left = `${Math.max(8, Math.min(place.left - 16, innerWidth - own.width - 8))}px`;
  element.style.top = `${Math.max(8, fitsBelow ? place.bottom + 6 : Math.min(place.top, innerHeight) - own.height - 6)}px`;
}
