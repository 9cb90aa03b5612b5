// Every click on an order has the same key, as when a client retries.

import { storm } from "./storm.js";

export { options, setup, teardown } from "./storm.js";

/** @param {import("./storm.js").Run} run */
export default function (run) {
  storm(run, () => 0);
}
