import { get, send } from "../api.js";
import { h } from "../dom.js";
import { count, time, words } from "../format.js";
import {
  actionButton,
  badge,
  button,
  card,
  code,
  confirmDialog,
  facts,
  heading,
  live,
  orderLink,
  table,
  twoLines,
} from "../view.js";

/**
 * @typedef {object} Case
 * @property {string} reviewId
 * @property {string | null} merchant
 * @property {string | null} orderId
 * @property {string | null} paymentId
 * @property {string | null} refundId
 * @property {string} reason
 * @property {string} since
 * @property {string | null} lastError
 * @property {string[]} outcomes
 */

const OPERATOR = "payonce.operator";

const OUTCOMES = new Map([
  ["charged", "The provider has the money. The payment goes on as approved."],
  ["not_charged", "The provider has no money and never will. The order can be paid again."],
  ["refunded_externally", "Nothing more is sent. To repay by another way, declare this first."],
  ["not_refunded", "The provider never made this refund. Its amount can be refunded again."],
  ["undone", "What was left to undo has been undone by hand."],
  ["skip_delivery", "This event is never sent to this endpoint. The order's later events go on."],
  ["acknowledged", "You have dealt with it. No payment changes."],
]);

/** @param {import("../view.js").Context} context */
export function reviews({ signal }) {
  /** @param {{items: Case[]}} queue */
  const draw = ({ items }) => [
    card("", caseTable(items)),
    items.length > 20 && h("p", { class: "muted" }, `${count(items.length)} cases are listed.`),
  ];
  return [
    heading("Reviews", "What needs a person, oldest first. A case that settles by itself leaves."),
    live(signal, 5, () => get("reviews"), draw),
  ];
}

/** @param {Case[]} cases */
export function caseTable(cases) {
  /** @type {import("../view.js").Column<Case>[]} */
  const columns = [
    ["Reason", (it) => badge(words(it.reason), "warning")],
    ["Order", (it) => twoLines(orderLink(it) ?? "–", it.merchant), "text"],
    ["Last error", (it) => it.lastError, "text"],
    ["Since", (it) => time(it.since), "muted"],
    ["", actions],
  ];
  return table(cases, columns, "Nothing needs a person.");
}

/** @param {Case} review */
function actions(review) {
  const retry = actionButton("Retry", async () => {
    await send("POST", `reviews/${review.reviewId}/retry`);
    return "Trying again now";
  });
  const resolve = review.outcomes.length > 0 && button("Resolve", () => ask(review), "primary");
  return h("div", { class: "row end tight" }, retry, resolve);
}

/** @param {Case} review */
function ask(review) {
  // None is chosen beforehand: the wrong one can cost a buyer a second charge.
  const choices = review.outcomes.map((value) =>
    h(
      "label",
      { class: "choice" },
      h("input", { type: "radio", name: "outcome", value, required: true }),
      twoLines(words(value), OUTCOMES.get(value)),
    ),
  );
  const name = localStorage.getItem(OPERATOR) ?? "";
  const body = [
    facts([
      ["Order", review.orderId],
      ["Merchant", review.merchant],
      ["Payment", code(review.paymentId)],
      ["Refund", code(review.refundId)],
      ["Last error", review.lastError],
    ]),
    h("fieldset", {}, h("legend", {}, "What did you find? payonce takes your word."), ...choices),
    h("label", {}, "Your name", h("input", { name: "operator", value: name, required: true })),
    h(
      "label",
      {},
      "How you know",
      h("textarea", { name: "note", maxlength: 1000, required: true }),
    ),
  ];
  confirmDialog(words(review.reason), body, "Resolve", async (fields) => {
    const [outcome, operator, note] = ["outcome", "operator", "note"].map((field) =>
      String(fields.get(field)).trim(),
    );
    await send("POST", `reviews/${review.reviewId}/resolve`, { outcome, operator, note });
    localStorage.setItem(OPERATOR, operator ?? "");
    return "The case is resolved";
  });
}
