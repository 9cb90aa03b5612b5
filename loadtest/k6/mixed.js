// Half of an order's clicks share a key, and the others each have their own.

import { halfShared, storm } from "./storm.js";

export { options, setup, teardown } from "./storm.js";

/** @param {import("./storm.js").Run} run */
export default function (run) {
  storm(run, halfShared);
}
