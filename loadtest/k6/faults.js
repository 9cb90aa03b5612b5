// Mixed keys, while the provider declines, dawdles, and loses requests and replies.

import * as shared from "./storm.js";

/** @typedef {import("./storm.js").Run & { before: object }} Run */

const FAULTS = { slow: "1s", rates: { declined: 0.1, slow: 0.05, lostReply: 0.2, lostRequest: 0.05 } };

export const options = shared.options;

/** @returns {Run} */
export function setup() {
  const run = shared.setup();
  const before = shared.sandbox("GET", "faults");
  shared.sandbox("PUT", "faults", { ...before, ...FAULTS });
  return { ...run, before };
}

/** @param {Run} run */
export default function (run) {
  shared.storm(run, shared.halfShared);
}

/** @param {Run} run */
export function teardown(run) {
  shared.sandbox("PUT", "faults", run.before);
  shared.teardown(run);
}
