import { get } from "../api.js";
import { h } from "../dom.js";
import { money, time } from "../format.js";
import { address, card, heading, live, merchantFilter, orderLink, status, table } from "../view.js";

/**
 * @typedef {object} Line
 * @property {string} merchant
 * @property {string} orderId
 * @property {string | null} status
 * @property {string | null} sagaState
 * @property {string | null} provider
 * @property {number | null} amount
 * @property {string} currency
 * @property {string | null} createdAt
 * @property {string} matched
 */

const PAGE = 50;

const MATCHES = new Map([
  ["orderId", "Order id"],
  ["orderIdPrefix", "Start of order id"],
  ["idempotencyKey", "Idempotency key"],
  ["paymentId", "Payment id"],
  ["refundId", "Refund id"],
  ["providerOrderId", "Provider's order id"],
]);

/** @param {import("../view.js").Context} context */
export function payments(context) {
  const { about, query, signal } = context;
  const [merchant, open, cursor] = ["merchant", "open", "cursor"].map((name) => query.get(name));
  /** @type {(label: string, only: string | null) => Node} */
  const tab = (label, only) => {
    const href = address("payments", { merchant, open: only });
    return h("a", { href, "aria-current": only === open && "page" }, label);
  };
  const tabs = h("div", { class: "tabs" }, tab("All", null), tab("Open", "true"));

  /** @param {{items: Line[], nextCursor: string | null}} page */
  const draw = ({ items, nextCursor }) => [
    card("", table(items, columns(about), open ? "No payment is open." : "No payments yet.")),
    open && items.length === PAGE && h("p", { class: "muted" }, `These are the first ${PAGE}.`),
    h(
      "div",
      { class: "row end" },
      cursor && h("a", { class: "button", href: address("payments", { merchant }) }, "Newest"),
      nextCursor &&
        h(
          "a",
          { class: "button", href: address("payments", { merchant, cursor: nextCursor }) },
          "Older",
        ),
    ),
  ];
  const summary = open
    ? "Those with work ahead, soonest due first."
    : "Every attempt, newest first.";
  return [
    heading("Payments", summary, tabs, merchantFilter("payments", context)),
    live(signal, 10, () => get("payments", { merchant, open, cursor }), draw),
  ];
}

/** @param {import("../view.js").Context} context */
export function search({ about, query, signal }) {
  const q = query.get("q");
  /** @type {import("../view.js").Column<Line>} */
  const matched = ["Matched", (line) => MATCHES.get(line.matched), "muted"];
  const nothing =
    "Nothing matches. Type a whole id or key, or the start of an order id. Case matters.";

  /** @param {{items: Line[]}} found */
  const draw = ({ items }) => [
    card("", table(items, [...columns(about), matched], nothing)),
    items.length === PAGE && h("p", { class: "muted" }, `These are the first ${PAGE}.`),
  ];
  return [heading("Search", h("bdi", {}, q)), live(signal, 10, () => get("search", { q }), draw)];
}

/**
 * @param {import("../api.js").About} about
 * @returns {import("../view.js").Column<Line>[]}
 */
function columns(about) {
  return [
    ["Order", orderLink, "text"],
    ["Merchant", (line) => line.merchant],
    [
      "Amount",
      ({ amount, currency }) => (amount ? money(amount, currency, about) : null),
      "number",
    ],
    ["Money", (line) => status(line.status)],
    ["Saga", (line) => status(line.sagaState)],
    ["Provider", (line) => line.provider],
    ["Created", (line) => line.createdAt && time(line.createdAt), "muted"],
  ];
}
