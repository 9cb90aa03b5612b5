import { get, send } from "../api.js";
import { h } from "../dom.js";
import { count } from "../format.js";
import { badge, card, heading, live, meter, onSubmit, report, table } from "../view.js";

/**
 * @typedef {object} Shard
 * @property {number} shard
 * @property {boolean} accepting
 * @property {number} actors
 * @property {number} queued
 * @property {number} busySeconds
 * @property {number | null} [busy] The share of the time since the reading before.
 */

/** @type {import("../view.js").Column<Shard>[]} */
const COLUMNS = [
  ["Shard", (it) => h("b", {}, String(it.shard))],
  ["State", (it) => (it.accepting ? badge("Taking orders", "good") : badge("Finishing", "quiet"))],
  ["Actors", (it) => count(it.actors), "number"],
  ["Queued messages", (it) => count(it.queued), "number"],
  [
    "Busy now",
    ({ busy }) => (typeof busy === "number" ? meter(busy, 1, `${count(busy * 100)}%`) : null),
  ],
  ["Busy in all", (it) => `${it.busySeconds.toFixed(1)} s`, "number"],
];

/** @param {import("../view.js").Context} context */
export function shards({ about, signal }) {
  const field = h("input", {
    id: "count",
    type: "number",
    min: 1,
    max: about.maxShards,
    required: true,
  });
  const label = h("label", { for: "count" }, "Shards");
  const form = h(
    "form",
    { class: "row" },
    label,
    field,
    h("button", { class: "primary" }, "Apply"),
  );
  onSubmit(form, () => {
    const resized = send("PUT", "shards", { count: field.valueAsNumber });
    report(resized.then(({ count }) => `The shard count is ${count}, until this process restarts`));
  });

  let earlier = { at: 0, busySeconds: new Map() };
  async function load() {
    /** @type {{count: number, shards: Shard[]}} */
    const { count, shards } = await get("shards");
    const at = performance.now() / 1000;
    // The default shows only while the operator has typed nothing.
    field.defaultValue = String(count);
    const rows = shards.map((shard) => {
      const worked = shard.busySeconds - earlier.busySeconds.get(shard.shard);
      return { ...shard, busy: worked >= 0 ? Math.min(1, worked / (at - earlier.at)) : null };
    });
    earlier = { at, busySeconds: new Map(shards.map((it) => [it.shard, it.busySeconds])) };
    return rows;
  }

  return [
    heading(
      "Shards",
      "This process's threads for order actors. The count can change under load.",
      form,
    ),
    live(signal, 1, load, (rows) => [card("", table(rows, COLUMNS, ""))]),
  ];
}
