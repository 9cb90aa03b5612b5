import { get } from "../api.js";
import { h } from "../dom.js";
import { count, money } from "../format.js";
import { card, heading, live, merchantFilter, table, twoLines } from "../view.js";

/**
 * @typedef {object} Day
 * @property {string} merchant
 * @property {string} provider
 * @property {string} currency
 * @property {string} day
 * @property {number} captures
 * @property {number} refunds
 * @property {number} captured
 * @property {number} refunded
 * @property {number} disputes
 * @property {number} disputed
 * @property {number} gross
 * @property {number | null} fee
 * @property {number | null} net
 */

const LIMIT = 200;

/** @param {import("../view.js").Context} context */
export function settlements(context) {
  const { about, query, signal } = context;
  /** @type {(day: Day, amount: number | null) => string} */
  const of = (day, amount) => (amount === null ? "Unknown" : money(amount, day.currency, about));
  /** @type {import("../view.js").Column<Day>[]} */
  const columns = [
    ["Day", (it) => it.day],
    ["Merchant", (it) => twoLines(it.merchant, it.provider)],
    ["Captured", (it) => twoLines(of(it, it.captured), `× ${count(it.captures)}`), "number"],
    ["Refunded", (it) => twoLines(of(it, it.refunded), `× ${count(it.refunds)}`), "number"],
    ["Disputed", (it) => twoLines(of(it, it.disputed), `× ${count(it.disputes)}`), "number"],
    ["Gross", (it) => of(it, it.gross), "number"],
    ["Fee", (it) => of(it, it.fee), "number"],
    ["Net", (it) => h("b", {}, of(it, it.net)), "number"],
  ];
  const load = () => get("settlements", { merchant: query.get("merchant"), limit: String(LIMIT) });
  /** @param {{items: Day[]}} days */
  const draw = ({ items }) => [
    card("", table(items, columns, "No day is settled yet.")),
    items.length === LIMIT && h("p", { class: "muted" }, `These are the latest ${LIMIT}.`),
  ];
  const summary = "Each day's totals. A day ends in its merchant's time zone.";
  return [
    heading("Settlements", summary, merchantFilter("settlements", context)),
    live(signal, 30, load, draw),
  ];
}
