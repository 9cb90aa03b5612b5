import { get, send } from "../api.js";
import { h } from "../dom.js";
import { count } from "../format.js";
import { badge, button, card, confirmDialog, heading, live, meter, table } from "../view.js";

/**
 * @typedef {object} Provider
 * @property {string} name
 * @property {string} kind
 * @property {boolean} paused
 * @property {boolean} down
 * @property {number} inFlight
 * @property {number} maxInFlight
 */

/** @type {import("../view.js").Column<Provider>[]} */
const COLUMNS = [
  ["Provider", (it) => h("b", {}, it.name)],
  ["Kind", (it) => it.kind],
  ["State", state],
  ["Calls in flight from this process", inFlight],
  [
    "",
    (it) =>
      h(
        "div",
        { class: "row end" },
        button(verb(it), () => ask(it)),
      ),
  ],
];

/** @param {import("../view.js").Context} context */
export function providers({ signal }) {
  /** @param {{items: Provider[]}} providers */
  const draw = ({ items }) => [card("", table(items, COLUMNS, "No provider is configured."))];
  return [
    heading("Providers", "A paused provider takes no new checkouts. Payments under way go on."),
    live(signal, 2, () => get("providers"), draw),
  ];
}

/** @param {Provider} provider */
function state({ paused, down }) {
  const working = !paused && !down && badge("Working", "good");
  return h(
    "div",
    { class: "row" },
    paused && badge("Paused", "warning"),
    down && badge("Down", "bad"),
    working,
  );
}

/** @param {Provider} provider */
function inFlight({ inFlight, maxInFlight }) {
  return meter(inFlight, maxInFlight, `${count(inFlight)} of ${count(maxInFlight)}`);
}

/** @param {Provider} provider */
function verb({ paused }) {
  return paused ? "Resume" : "Pause";
}

/** @param {Provider} provider */
function ask(provider) {
  const { name, paused } = provider;
  const effect = paused
    ? "Every process sends it new checkouts again."
    : "In every process, new checkouts for it are told to try again later.";
  confirmDialog(`${verb(provider)} ${name}?`, [h("p", {}, effect)], verb(provider), async () => {
    await send("PUT", `providers/${encodeURIComponent(name)}`, { paused: !paused });
    return `${name} is ${paused ? "resumed" : "paused"}`;
  });
}
