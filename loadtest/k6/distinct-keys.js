// Every click has a key of its own, as when a page makes one for each click.

import { storm } from "./storm.js";

export { options, setup, teardown } from "./storm.js";

/** @param {import("./storm.js").Run} run */
export default function (run) {
  storm(run, (click) => click);
}
