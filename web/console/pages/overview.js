import { get } from "../api.js";
import { chart } from "../chart.js";
import { h } from "../dom.js";
import { compact, count, duration } from "../format.js";
import { address, heading, live } from "../view.js";

/** @typedef {"paid" | "failed" | "pending" | "replayed" | "turnedAway" | "shed"} Answer */
/** @typedef {Record<Answer, number> & Record<"p50Seconds" | "p99Seconds", number | null>} Sample */
/** @typedef {{activeOrders: number, totals: Record<Answer, number>, samples: Sample[]}} Activity */

/** @param {import("../view.js").Context} context */
export function overview({ signal }) {
  return [
    heading("Overview", "What needs attention in all processes, and this process's traffic."),
    live(signal, 5, () => get("backlog"), backlog),
    live(signal, 1, () => get("activity"), activity),
  ];
}

/** @param {import("../api.js").Backlog} backlog */
function backlog(backlog) {
  const { paymentsOpen, paymentsUnknown, reviewsOpen, disputesOpen, outboxOldestSeconds } = backlog;
  const disputes = address("disputes", { open: "true" });
  const open = address("payments", { open: "true" });
  const lag = duration(Math.round(outboxOldestSeconds));
  return [
    h(
      "div",
      { class: "tiles" },
      tile("Open payments", count(paymentsOpen), open, false),
      tile("Outcome unknown", count(paymentsUnknown), open, paymentsUnknown > 0),
      tile("Need review", count(reviewsOpen), address("reviews"), reviewsOpen > 0),
      tile("Open disputes", count(disputesOpen), disputes, disputesOpen > 0),
      tile("Oldest undelivered event", lag, address("deliveries"), outboxOldestSeconds > 60),
    ),
  ];
}

/**
 * @param {string} name
 * @param {string} value
 * @param {string} href
 * @param {boolean} isAlarming
 */
function tile(name, value, href, isAlarming) {
  const className = isAlarming ? "card tile warning" : "card tile";
  return h("a", { class: className, href }, h("span", {}, name), h("b", {}, value));
}

/** @param {Activity} activity */
function activity({ activeOrders, totals, samples }) {
  /** @type {(name: string, tone: string, of: keyof Sample) => import("../chart.js").Series} */
  const series = (name, tone, of) => ({ name, tone, values: samples.map((sample) => sample[of]) });
  const checkouts = [
    series("Paid", "good", "paid"),
    series("Failed", "bad", "failed"),
    series("Pending", "warning", "pending"),
    series("Told to retry", "quiet", "shed"),
  ];
  const duplicates = [
    series("Same key", "accent", "replayed"),
    series("Another key", "busy", "turnedAway"),
  ];
  const latency = [series("p50", "accent", "p50Seconds"), series("p99", "warning", "p99Seconds")];
  const stopped = count(totals.replayed + totals.turnedAway);
  return [
    chart("Checkouts a second", checkouts, compact, 2),
    h(
      "div",
      { class: "halves" },
      chart("Duplicates stopped a second", duplicates, compact, 2),
      chart("Checkout latency", latency, duration, 0.01),
    ),
    h(
      "p",
      { class: "muted", id: "totals" },
      `Since this process started: ${count(totals.paid)} paid, ${count(totals.failed)} failed, ` +
        `${stopped} duplicates stopped. Orders in memory now: ${count(activeOrders)}.`,
    ),
  ];
}
