// A line chart of the last three minutes.

import { h, svg } from "./dom.js";

const SECONDS = 180;
const HEIGHT = 100;

/**
 * @typedef {object} Series
 * @property {string} name
 * @property {string} tone
 * @property {(number | null)[]} values One a second, oldest first; null where there was none.
 */

/**
 * @param {string} title
 * @param {Series[]} series
 * @param {(value: number) => string} format
 * @param {number} leastTop Keeps a quiet chart from magnifying nothing.
 */
export function chart(title, series, format, leastTop) {
  const top = roundUp(Math.max(leastTop, ...series.flatMap(({ values }) => values.map(Number))));
  const grid = [0, 0.5, 1].map((share) => `M0 ${share * HEIGHT}H${SECONDS - 1}`).join("");
  const plot = svg(
    "svg",
    { viewBox: `0 0 ${SECONDS - 1} ${HEIGHT}`, preserveAspectRatio: "none", "aria-hidden": "true" },
    svg("path", { class: "grid", d: grid }),
    ...[...series].reverse().map((one) => curve(one, top)),
  );
  const legend = series.map(({ name, tone, values }) => {
    const last = values.at(-1);
    return h(
      "li",
      { class: tone },
      name,
      h("b", {}, typeof last === "number" ? format(last) : "–"),
    );
  });
  return h(
    "figure",
    { class: "card chart" },
    h("figcaption", {}, h("h2", {}, title), h("ul", { class: "legend" }, ...legend)),
    axis("y", [format(top), format(top / 2), "0"]),
    plot,
    axis("x", ["3 min ago", "2 min", "1 min", "now"]),
  );
}

/**
 * @param {string} direction
 * @param {string[]} labels
 */
function axis(direction, labels) {
  return h("div", { class: `axis ${direction}` }, ...labels.map((label) => h("span", {}, label)));
}

/**
 * @param {Series} series
 * @param {number} top
 */
function curve({ values, tone }, top) {
  let [line, area] = ["", ""];
  values.forEach((value, index) => {
    if (value === null) return;
    const [x, y] = [SECONDS - values.length + index, (HEIGHT * (1 - value / top)).toFixed(1)];
    const begins = (values[index - 1] ?? null) === null;
    const ends = (values[index + 1] ?? null) === null;
    // The step of no length makes a lone value a dot.
    line += begins ? `M${x} ${y}h0` : `L${x} ${y}`;
    area += `${begins ? `M${x} ${HEIGHT}` : ""}L${x} ${y}${ends ? `V${HEIGHT}z` : ""}`;
  });
  const paths = [svg("path", { class: "area", d: area }), svg("path", { class: "line", d: line })];
  return svg("g", { class: tone }, ...paths);
}

/** @param {number} value */
function roundUp(value) {
  const magnitude = 10 ** Math.floor(Math.log10(value));
  return magnitude * ([1, 2, 3, 4, 6, 8].find((step) => step * magnitude >= value) ?? 10);
}
