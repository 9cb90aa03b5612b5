// Numbers, money and times as people read them.

const whole = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 });
const short = new Intl.NumberFormat("en-US", { notation: "compact", maximumSignificantDigits: 3 });

/** @param {number} value */
export const count = (value) => whole.format(value);

/** @param {number} value */
export const compact = (value) => short.format(value);

/**
 * Moves the point in the digits, since dividing would round the largest amounts.
 *
 * @param {number} minorUnits
 * @param {string} currency
 * @param {import("./api.js").About} about
 */
export function money(minorUnits, currency, { currencyDecimals }) {
  const decimals = currencyDecimals[currency];
  if (decimals === undefined) return `${count(minorUnits)} minor units of ${currency}`;
  const digits = String(Math.abs(minorUnits)).padStart(decimals + 1, "0");
  const point = digits.length - decimals;
  const fraction = decimals ? `.${digits.slice(point)}` : "";
  const sign = minorUnits < 0 ? "−" : "";
  return `${sign}${whole.format(BigInt(digits.slice(0, point)))}${fraction} ${currency}`;
}

/** @param {number} seconds */
export function duration(seconds) {
  if (seconds === 0) return "0 s";
  if (seconds < 1) return `${compact(seconds * 1000)} ms`;
  if (seconds < 10) return `${compact(seconds)} s`;
  if (seconds < 120) return `${count(seconds)} s`;
  if (seconds < 7200) return `${count(seconds / 60)} min`;
  return seconds < 172_800 ? `${count(seconds / 3600)} h` : `${count(seconds / 86_400)} days`;
}

/**
 * In UTC, as in the logs.
 *
 * @param {string} timestamp
 * @param {"seconds" | "milliseconds"} [precision]
 */
export function time(timestamp, precision = "seconds") {
  const length = precision === "seconds" ? 19 : 23;
  return new Date(timestamp).toISOString().slice(0, length).replace("T", " ");
}

/**
 * `PAYMENT_UNKNOWN` or `payment_unknown` as "Payment unknown".
 *
 * @param {string} code
 */
export const words = (code) => sentence(code.toLowerCase().replaceAll("_", " "));

/** @param {string} text */
export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** @param {unknown} error */
export const complaint = (error) => sentence(error instanceof Error ? error.message : `${error}`);
