import { get } from "../api.js";
import { h } from "../dom.js";
import { money, time, words } from "../format.js";
import {
  address,
  badge,
  card,
  code,
  heading,
  live,
  merchantFilter,
  orderLink,
  table,
  twoLines,
} from "../view.js";

/**
 * @typedef {object} Dispute
 * @property {string} orderId
 * @property {number} amount
 * @property {string} currency
 * @property {"OPEN" | "WON" | "LOST"} status
 * @property {string | null} reason
 * @property {string | null} respondBy
 * @property {string} pgDisputeId
 * @property {string} createdAt
 */

/** @typedef {Dispute & {merchant: string}} Line */

const TONES = { OPEN: "warning", WON: "good", LOST: "bad" };

/** @param {import("../view.js").Context} context */
export function disputes(context) {
  const { about, query, signal } = context;
  const [merchant, open, cursor] = ["merchant", "open", "cursor"].map((name) => query.get(name));
  /** @type {(label: string, only: string | null) => Node} */
  const tab = (label, only) => {
    const href = address("disputes", { merchant, open: only });
    return h("a", { href, "aria-current": only === open && "page" }, label);
  };
  /** @type {(label: string, cursor?: string) => Node} */
  const page = (label, cursor) =>
    h("a", { class: "button", href: address("disputes", { merchant, open, cursor }) }, label);
  /** @type {import("../view.js").Column<Line>[]} */
  const columns = [
    ["Order", (it) => twoLines(orderLink(it), it.merchant), "text"],
    ...disputeColumns(about),
  ];

  /** @param {{items: Line[], nextCursor: string | null}} found */
  const draw = ({ items, nextCursor }) => [
    card("", table(items, columns, open ? "No dispute is open." : "No disputes yet.")),
    h(
      "div",
      { class: "row end" },
      cursor && page("Newest"),
      nextCursor && page("Older", nextCursor),
    ),
  ];
  const load = () => get("disputes", { merchant, status: open && "OPEN", cursor });
  return [
    heading(
      "Disputes",
      "Chargebacks, newest first. Send your evidence from the provider's dashboard.",
      h("div", { class: "tabs" }, tab("All", null), tab("Open", "true")),
      merchantFilter("disputes", context),
    ),
    live(signal, 10, load, draw),
  ];
}

/**
 * @param {import("../api.js").About} about
 * @returns {import("../view.js").Column<Dispute>[]}
 */
export function disputeColumns(about) {
  return [
    ["Status", (it) => badge(words(it.status), TONES[it.status])],
    ["Amount", (it) => money(it.amount, it.currency, about), "number"],
    ["Respond by", (it) => (it.status === "OPEN" && it.respondBy ? time(it.respondBy) : null)],
    ["Reason", (it) => twoLines(it.reason ? words(it.reason) : "–", code(it.pgDisputeId)), "text"],
    ["Opened", (it) => time(it.createdAt), "muted"],
  ];
}
