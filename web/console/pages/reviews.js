import { get, send } from "../api.js";
import { h } from "../dom.js";
import { count, money, time, words } from "../format.js";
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
 * @property {string | null} currency
 * @property {string} reason
 * @property {string} since
 * @property {string | null} lastError
 * @property {Stuck[]} stuck
 * @property {string[]} outcomes
 */

/**
 * @typedef {object} Stuck
 * @property {string} kind
 * @property {string} [step]
 * @property {number} [amount]
 * @property {string} [ours]
 * @property {string} [theirs]
 * @property {string | null} lastError
 */

/** @typedef {import("../api.js").About} About */

const OPERATOR = "payonce.operator";

const OUTCOMES = new Map([
  ["charged", "The provider approved the payment. If the money is only held, it is captured next."],
  ["captured", "The provider has captured the hold. The payment counts as paid."],
  ["not_charged", "The provider has no money and never will. The order can be paid again."],
  ["refunded_externally", "Nothing more is sent. To repay by another way, declare this first."],
  ["not_refunded", "The provider never made this refund. Its amount can be refunded again."],
  ["undone", "It has been undone by hand, and is not tried again."],
  ["skip_delivery", "This endpoint never gets this event or, if it was removed, its backlog."],
  ["accept_provider", "Our books follow the provider. A paid order is never charged again."],
  ["acknowledged", "You have dealt with it. No payment changes."],
]);

/** @param {import("../view.js").Context} context */
export function reviews({ signal, about }) {
  /** @param {{items: Case[]}} queue */
  const draw = ({ items }) => [
    card("", caseTable(items, about)),
    items.length > 20 && h("p", { class: "muted" }, `${count(items.length)} cases are listed.`),
  ];
  return [
    heading("Reviews", "What needs a person, oldest first. A case that settles by itself leaves."),
    live(signal, 5, () => get("reviews"), draw),
  ];
}

/**
 * @param {Case[]} cases
 * @param {About} about
 */
export function caseTable(cases, about) {
  /** @type {import("../view.js").Column<Case>[]} */
  const columns = [
    ["Reason", (it) => badge(words(it.reason), "warning")],
    ["Order", (it) => twoLines(orderLink(it) ?? "–", it.merchant), "text"],
    ["What is stuck", (it) => trouble(it, about), "text"],
    ["Since", (it) => time(it.since), "muted"],
    ["", (it) => actions(it, about)],
  ];
  return table(cases, columns, "Nothing needs a person.");
}

/**
 * Each thing with its own error, and the case's last error if it is none of those.
 *
 * @param {Case} review
 * @param {About} about
 */
function trouble({ stuck, lastError, currency }, about) {
  const things = stuck.map(({ kind, step, amount, ours, theirs, lastError }) => {
    if (theirs) return twoLines(`The provider shows ${theirs}`, `We have ${ours}`);
    const subject = amount && currency ? money(amount, currency, about) : step;
    const name = kind === "do" ? `Step ${step}` : [words(kind), subject].filter(Boolean).join(" of ");
    return twoLines(name, lastError);
  });
  const isShown = stuck.some(
    (it) => it.lastError === lastError || (it.theirs && lastError?.includes(it.theirs)),
  );
  return h("div", {}, ...things, !isShown && lastError);
}

/**
 * @param {Case} review
 * @param {About} about
 */
function actions(review, about) {
  const retry = actionButton("Retry", async () => {
    await send("POST", `reviews/${review.reviewId}/retry`);
    return "Trying again now";
  });
  const resolve = review.outcomes.length > 0 && button("Resolve", () => ask(review, about), "primary");
  return h("div", { class: "row end tight" }, retry, resolve);
}

/**
 * None is chosen beforehand: the wrong one can cost a buyer a second charge.
 *
 * @param {string} outcome
 * @param {string} [step]
 */
function choice(outcome, step) {
  const value = step ? `${outcome} ${step}` : outcome;
  return h(
    "label",
    { class: "choice" },
    h("input", { type: "radio", name: "outcome", value, required: true }),
    twoLines(step ? `${words(outcome)}: ${step}` : words(outcome), OUTCOMES.get(outcome)),
  );
}

/**
 * @param {Case} review
 * @param {About} about
 */
function ask(review, about) {
  const undos = review.stuck.filter((it) => it.kind === "undo");
  const choices = review.outcomes.flatMap((outcome) =>
    outcome === "undone" && undos.length
      ? undos.map((it) => choice(outcome, it.step))
      : [choice(outcome)],
  );
  const name = localStorage.getItem(OPERATOR) ?? "";
  const body = [
    facts([
      ["Order", review.orderId],
      ["Merchant", review.merchant],
      ["Payment", code(review.paymentId)],
      ["Refund", code(review.refundId)],
      ["What is stuck", trouble(review, about)],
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
    const [chosen = "", operator, note] = ["outcome", "operator", "note"].map((field) =>
      String(fields.get(field)).trim(),
    );
    const [outcome, step] = chosen.split(" ");
    const path = `reviews/${review.reviewId}/resolve`;
    const { remaining } = await send("POST", path, { outcome, step, operator, note });
    localStorage.setItem(OPERATOR, operator ?? "");
    return remaining ? "Recorded. The case stays until the rest is settled" : "The case is resolved";
  });
}
