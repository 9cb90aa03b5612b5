// The parts that pages are made of.

import { withQuery } from "./api.js";
import { fill, h } from "./dom.js";
import { complaint, words } from "./format.js";

/** @typedef {import("./dom.js").Child} Child */

/**
 * @typedef {object} Context
 * @property {URLSearchParams} query
 * @property {import("./api.js").About} about
 * @property {AbortSignal} signal Aborted when the operator leaves the page.
 */

/**
 * @template Row
 * @typedef {[title: string, cell: (row: Row) => Child, className?: string]} Column
 */

const TONES = Object.entries({
  good: ["CAPTURED", "COMPLETED", "PAID", "SUCCEEDED"],
  warning: ["UNKNOWN", "COMPENSATING", "PENDING"],
  bad: ["FAILED"],
  quiet: ["VOIDED", "REFUNDED", "COMPENSATED", "CANCELLED", "OPEN"],
});

/** Tells every live part that an action has changed what it shows. */
const changes = new EventTarget();

/**
 * A part that reloads itself while its tab is visible. It is redrawn only when its data changes,
 * which keeps the operator's selection and focus.
 *
 * @template Data
 * @param {AbortSignal} signal
 * @param {number} seconds
 * @param {() => Promise<Data>} load
 * @param {(data: Data) => Child[]} draw
 */
export function live(signal, seconds, load, draw) {
  const problem = h("p", { class: "problem", role: "alert", hidden: true });
  const content = h("div", { class: "stack", "aria-busy": "true" });
  let [shown, latest, timer] = ["", 0, 0];

  async function refresh() {
    clearTimeout(timer);
    if (signal.aborted || (document.hidden && shown)) return;
    const turn = ++latest;
    try {
      const data = await load();
      if (turn !== latest) return;
      const text = JSON.stringify(data);
      if (text !== shown) fill(content, ...draw(data));
      [shown, problem.hidden] = [text, true];
    } catch (error) {
      if (turn !== latest) return;
      problem.textContent = `${complaint(error)}.${shown ? " What you see is out of date." : ""}`;
      problem.hidden = false;
    }
    content.removeAttribute("aria-busy");
    timer = window.setTimeout(refresh, seconds * 1000);
  }

  changes.addEventListener("change", refresh, { signal });
  document.addEventListener("visibilitychange", refresh, { signal });
  refresh();
  return h("div", { class: "stack" }, problem, content);
}

/**
 * A button that stays disabled while its request is out, and then says how it went.
 *
 * @param {string} label
 * @param {() => Promise<string>} perform Resolves to the message.
 */
export function actionButton(label, perform) {
  const element = button(label, async () => {
    element.disabled = true;
    await report(perform());
    element.disabled = false;
  });
  return element;
}

/** @param {Promise<string>} action */
export async function report(action) {
  await action.then(announce, (error) => announce(complaint(error), "bad"));
}

/**
 * Asks before acting. A refusal stays in the dialog, beside what was typed.
 *
 * @param {string} title
 * @param {Child[]} body
 * @param {string} verb
 * @param {(fields: FormData) => Promise<string>} perform Resolves to the message.
 */
export function confirmDialog(title, body, verb, perform) {
  const problem = h("p", { class: "problem", role: "alert", hidden: true });
  const submit = h("button", { class: "primary" }, verb);
  const cancel = button("Cancel", () => dialog.close());
  const buttons = h("div", { class: "row end" }, cancel, submit);
  const form = h("form", { class: "stack" }, h("h2", {}, title), ...body, problem, buttons);
  const dialog = h("dialog", { "aria-label": title }, form);
  onSubmit(form, async (fields) => {
    submit.disabled = true;
    try {
      announce(await perform(fields));
      dialog.close();
    } catch (error) {
      [problem.textContent, problem.hidden, submit.disabled] = [complaint(error), false, false];
    }
  });
  dialog.addEventListener("close", () => dialog.remove());
  document.body.append(dialog);
  dialog.showModal();
}

/**
 * @param {string} message
 * @param {string} [tone]
 */
function announce(message, tone = "good") {
  const toast = h("p", { class: `toast ${tone}`, role: "status" }, message);
  document.querySelector(".toast")?.remove();
  document.body.append(toast);
  setTimeout(() => toast.remove(), 8000);
  changes.dispatchEvent(new Event("change"));
}

/**
 * @param {HTMLFormElement} form
 * @param {(fields: FormData) => unknown} handle
 */
export function onSubmit(form, handle) {
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    handle(new FormData(form));
  });
  return form;
}

/**
 * @param {string} label
 * @param {() => unknown} onClick
 * @param {string} [className]
 */
export function button(label, onClick, className = "") {
  const element = h("button", { type: "button", class: className }, label);
  element.addEventListener("click", onClick);
  return element;
}

/**
 * @param {string} title
 * @param {Child} summary
 * @param {...Child} controls
 */
export function heading(title, summary, ...controls) {
  const text = h("div", {}, h("h1", {}, title), h("p", { class: "muted" }, summary));
  return h("div", { class: "heading" }, text, h("div", { class: "row" }, ...controls));
}

/**
 * @param {string} title
 * @param {...Child} children
 */
export function card(title, ...children) {
  return h("section", { class: "card" }, title && h("h2", {}, title), ...children);
}

/**
 * @template Row
 * @param {Row[]} rows
 * @param {Column<Row>[]} columns
 * @param {string} whenEmpty
 */
export function table(rows, columns, whenEmpty) {
  if (!rows.length) return h("p", { class: "empty" }, whenEmpty);
  const titles = columns.map(([title, , kind = ""]) => h("th", { class: kind }, title));
  const lines = rows.map((row) =>
    h(
      "tr",
      {},
      ...columns.map(([, cell, kind = ""]) => h("td", { class: kind }, cell(row) ?? "–")),
    ),
  );
  const parts = [h("thead", {}, h("tr", {}, ...titles)), h("tbody", {}, ...lines)];
  return h("div", { class: "scroll" }, h("table", {}, ...parts));
}

/** @param {[name: string, value: Child][]} pairs Those without a value are left out. */
export function facts(pairs) {
  const items = pairs.map(
    ([name, value]) => value && h("div", {}, h("dt", {}, name), h("dd", {}, value)),
  );
  return h("dl", { class: "facts" }, ...items);
}

/**
 * @param {string} label
 * @param {string} tone
 */
export const badge = (label, tone) => h("span", { class: `badge ${tone}` }, label);

/** @param {string | null} code */
export function status(code) {
  if (!code) return null;
  return badge(words(code), TONES.find(([, codes]) => codes.includes(code))?.[0] ?? "busy");
}

/** @param {string | null | undefined} text */
export const code = (text) => (text ? h("code", {}, text) : null);

/**
 * @param {Child} first
 * @param {Child} second
 */
export function twoLines(first, second) {
  return h("div", {}, h("div", {}, first), h("div", { class: "muted small" }, second));
}

/**
 * @param {number} value
 * @param {number} max
 * @param {string} label
 */
export function meter(value, max, label) {
  return h("div", { class: "meter" }, h("progress", { value, max, "aria-label": label }), label);
}

/**
 * @param {string} page
 * @param {import("./api.js").Query} [query]
 */
export const address = (page, query = {}) => withQuery(`#/${page}`, query);

/** @param {{merchant: string | null, orderId: string | null}} order */
export function orderLink({ merchant, orderId }) {
  if (!merchant || !orderId) return code(orderId);
  return h("a", { href: address("order", { merchant, orderId }) }, h("bdi", {}, orderId));
}

/**
 * @param {string} page
 * @param {Context} context
 */
export function merchantFilter(page, { about, query }) {
  const chosen = query.get("merchant");
  const names = new Set([...about.merchants, ...(chosen ? [chosen] : [])]);
  const options = [...names].map((name) => h("option", { selected: name === chosen }, name));
  const all = h("option", { value: "" }, "All merchants");
  const select = h("select", { "aria-label": "Merchant" }, all, ...options);
  select.addEventListener("change", () => {
    location.hash = address(page, { merchant: select.value, open: query.get("open") });
  });
  return select;
}
