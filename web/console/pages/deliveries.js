import { get } from "../api.js";
import { h } from "../dom.js";
import { count, duration } from "../format.js";
import { address, badge, card, heading, live, table, twoLines } from "../view.js";

/**
 * @typedef {object} Endpoint
 * @property {string} merchant
 * @property {string} endpoint
 * @property {string | null} name
 * @property {string} kind
 * @property {boolean} stranded
 * @property {number | null} oldestPendingSeconds
 * @property {number} parkedOrders
 * @property {string | null} lastError
 */

/** @type {import("../view.js").Column<Endpoint>[]} */
const COLUMNS = [
  ["Endpoint", (it) => twoLines(it.endpoint, it.name ?? it.kind), "text"],
  ["Merchant", (it) => it.merchant],
  ["State", state],
  [
    "Oldest waiting",
    (it) => (it.oldestPendingSeconds ? duration(it.oldestPendingSeconds) : null),
    "number",
  ],
  ["Orders held up", (it) => count(it.parkedOrders), "number"],
  ["Last error", (it) => it.lastError, "text"],
];

/** @param {import("../view.js").Context} context */
export function deliveries({ signal }) {
  const reviews = h("a", { href: address("reviews") }, "the review queue");
  const summary = h(
    "span",
    {},
    "Events on their way to merchants. Stuck ones go to ",
    reviews,
    ".",
  );
  /** @param {{items: Endpoint[]}} endpoints */
  const draw = ({ items }) => [
    card("", table(items, COLUMNS, "No merchant has a webhook or a topic for its events.")),
  ];
  return [heading("Deliveries", summary), live(signal, 5, () => get("deliveries"), draw)];
}

/** @param {Endpoint} endpoint */
function state({ stranded, parkedOrders, oldestPendingSeconds }) {
  if (stranded) return badge("Removed, with a backlog", "bad");
  if (parkedOrders > 0) return badge("Retrying", "bad");
  return Number(oldestPendingSeconds) > 10
    ? badge("Behind", "warning")
    : badge("Up to date", "good");
}
