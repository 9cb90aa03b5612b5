import { get } from "../api.js";
import { h } from "../dom.js";
import { money, time, words } from "../format.js";
import {
  address,
  badge,
  card,
  code,
  facts,
  heading,
  live,
  status,
  table,
  twoLines,
} from "../view.js";
import { disputeColumns } from "./disputes.js";
import { caseTable } from "./reviews.js";

/**
 * @typedef {object} Payment
 * @property {string} paymentId
 * @property {string} status
 * @property {string} sagaState
 * @property {number} amount
 * @property {number} capturedAmount
 * @property {number} refundedAmount
 * @property {string} currency
 * @property {string} provider
 * @property {string | null} pgPaymentId
 * @property {{code: string, step: string | null, message: string} | null} failure
 */

/**
 * @typedef {object} Refund
 * @property {string} refundId
 * @property {string} origin
 * @property {string} status
 * @property {number} amount
 * @property {string} currency
 * @property {string | null} reason
 * @property {{message: string} | null} failure
 * @property {string} createdAt
 */

/**
 * @typedef {object} Entry
 * @property {number} version
 * @property {string} at
 * @property {string} cause
 * @property {string | null} note
 * @property {string | null} paymentId
 * @property {string | null} status
 * @property {string | null} sagaState
 * @property {string | null} idempotencyKey
 * @property {{type: string}[]} events
 */

/**
 * @typedef {object} Order
 * @property {string} merchant
 * @property {string} orderId
 * @property {string} status
 * @property {number | null} amount
 * @property {string} currency
 * @property {string} [description]
 * @property {string} [customerId]
 * @property {string} [cancelReason]
 * @property {object} [metadata]
 * @property {string | null} metadataText
 * @property {Payment[]} payments
 * @property {Refund[]} refunds
 * @property {import("./disputes.js").Dispute[]} disputes
 * @property {Entry[]} timeline
 */

/** @typedef {import("../api.js").About} About */

const CAUSES = new Map([
  ["set_terms", "Terms set"],
  ["due", "Work came due"],
  ["prompt", "The provider reported a change"],
  ["reconcile", "Reconciliation asked for a look-up"],
  ["retry", "An operator retried"],
  ["resolve", "An operator resolved the case"],
]);

/** @param {import("../view.js").Context} context */
export function order({ about, query, signal }) {
  const [merchant, orderId, before] = ["merchant", "orderId", "before"].map((it) => query.get(it));

  /** @returns {Promise<[Order, import("./reviews.js").Case[]]>} */
  async function load() {
    const path = `orders/${encodeURIComponent(merchant ?? "")}`;
    /** @type {[Order, {items: import("./reviews.js").Case[]}]} */
    const [order, { items }] = await Promise.all([get(path, { orderId, before }), get("reviews")]);
    return [order, items.filter((it) => it.merchant === merchant && it.orderId === order.orderId)];
  }

  return [
    live(signal, 5, load, ([order, cases]) => [
      heading(order.orderId, `An order of ${order.merchant}`, status(order.status)),
      cases.length > 0 && card("Needs review", caseTable(cases, about)),
      terms(order, about),
      card("Payments", paymentTable(order.payments, about)),
      order.refunds.length > 0 && card("Refunds", refundTable(order.refunds, about)),
      order.disputes.length > 0 && card("Disputes", table(order.disputes, disputeColumns(about), "")),
      card("Timeline", timeline(order)),
    ]),
  ];
}

/**
 * @param {Order} order
 * @param {About} about
 */
function terms(order, about) {
  const { amount, currency, description, customerId, cancelReason } = order;
  const list = facts([
    ["Amount", amount ? money(amount, currency, about) : "Not set"],
    ["Description", description],
    ["Customer", customerId],
    ["Cancelled because", cancelReason],
    ["Metadata", order.metadata && code(order.metadataText)],
  ]);
  return card("", list);
}

/**
 * @param {Payment[]} payments
 * @param {About} about
 */
function paymentTable(payments, about) {
  /** @param {Payment} payment */
  const failure = ({ failure }) =>
    failure &&
    twoLines(code([failure.step, failure.code].filter(Boolean).join(": ")), failure.message);
  /** @type {import("../view.js").Column<Payment>[]} */
  const columns = [
    ["#", (it) => String(payments.indexOf(it) + 1), "muted"],
    ["Payment", (it) => twoLines(code(it.paymentId), `${it.provider} ${it.pgPaymentId ?? ""}`)],
    ["Money", (it) => status(it.status)],
    ["Saga", (it) => status(it.sagaState)],
    ["Captured", (it) => money(it.capturedAmount, it.currency, about), "number"],
    ["Refunded", (it) => money(it.refundedAmount, it.currency, about), "number"],
    ["Failure", failure, "text"],
  ];
  return table(payments, columns, "Nobody has tried to pay yet.");
}

/**
 * @param {Refund[]} refunds
 * @param {About} about
 */
function refundTable(refunds, about) {
  /** @type {import("../view.js").Column<Refund>[]} */
  const columns = [
    ["Refund", (it) => code(it.refundId)],
    ["Status", (it) => status(it.status)],
    ["Amount", (it) => money(it.amount, it.currency, about), "number"],
    ["Made by", (it) => words(it.origin)],
    ["Reason", (it) => twoLines(it.reason ?? "–", it.failure?.message), "text"],
    ["Created", (it) => time(it.createdAt), "muted"],
  ];
  return table(refunds, columns, "");
}

/** @param {Order} order */
function timeline({ merchant, orderId, payments, timeline }) {
  const numbers = new Map(payments.map(({ paymentId }, index) => [paymentId, index + 1]));
  const entries = timeline.map((entry) => {
    const number = payments.length > 1 && numbers.get(entry.paymentId ?? "");
    const title = h(
      "div",
      { class: "row" },
      h("b", {}, CAUSES.get(entry.cause) ?? words(entry.cause)),
      number ? h("span", { class: "muted" }, `#${number}`) : null,
      status(entry.status),
      entry.sagaState !== entry.status && status(entry.sagaState),
      ...entry.events.map((event) => badge(event.type, "outline")),
    );
    const key =
      entry.idempotencyKey && h("p", { class: "muted" }, "Key ", code(entry.idempotencyKey));
    const note = entry.note && h("p", { class: "muted" }, entry.note);
    return h(
      "li",
      {},
      h("time", {}, time(entry.at, "milliseconds")),
      h("div", {}, title, note, key),
    );
  });
  const first = timeline[0]?.version ?? 1;
  const earlier = address("order", { merchant, orderId, before: String(first) });
  const more = first > 1 && h("li", {}, h("a", { href: earlier }, "Earlier changes"));
  return h("ol", { class: "timeline" }, more, ...entries);
}
