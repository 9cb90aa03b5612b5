// The benchmark's job on DBOS: a workflow whose id is the order, with one durable provider call.
// Usage: node dbos.js PROVIDER_URL, with DATABASE_URL in the environment.

import { randomUUID } from "node:crypto";
import http from "node:http";
import process from "node:process";
import { json } from "node:stream/consumers";

import { DBOS } from "@dbos-inc/dbos-sdk";

/** @typedef {{orderId: string, amount: number, currency: string, paymentMethodToken: string}} Checkout */

const agent = new http.Agent({ keepAlive: true });

/**
 * @param {Checkout} checkout
 * @returns {Promise<object>}
 */
async function charge(checkout) {
  const reference = randomUUID();
  const headers = { "content-type": "application/json" };
  /** @type {http.IncomingMessage} */
  const answer = await new Promise((resolve, reject) => {
    http
      .request(`${process.argv[2]}/payments`, { method: "POST", agent, headers }, resolve)
      .on("error", reject)
      .end(JSON.stringify({ ...checkout, reference, capture: true }));
  });
  return { paymentId: reference, .../** @type {object} */ (await json(answer)) };
}

const pay = DBOS.registerWorkflow(
  /**
   * @param {Checkout} checkout
   * @param {string} key
   */
  async (checkout, key) => ({ key, payment: await DBOS.runStep(() => charge(checkout), { name: "charge" }) }),
  { name: "pay" },
);

DBOS.setConfig({
  name: "peer",
  systemDatabaseUrl: process.env.DATABASE_URL,
  systemDatabasePoolSize: 32,
  logLevel: "error",
  enableOTLP: false,
  runAdminServer: false,
});
await DBOS.launch();

/**
 * Duplicates that arrive together share one run, which spares DBOS their queries and polling.
 * @type {Map<string, ReturnType<typeof pay>>}
 */
const running = new Map();

const server = http.createServer(async (request, response) => {
  const checkout = /** @type {Checkout} */ (await json(request));
  const key = String(request.headers["idempotency-key"]);
  let run = running.get(checkout.orderId);
  if (!run) {
    run = DBOS.withNextWorkflowID(checkout.orderId, () => pay(checkout, key)).finally(() => running.delete(checkout.orderId));
    running.set(checkout.orderId, run);
  }
  const winner = await run;
  response.statusCode = winner.key === key ? 200 : 409;
  response.setHeader("content-type", "application/json");
  response.end(JSON.stringify(winner.key === key ? winner.payment : { code: "order_already_paid" }));
});
server.listen(0, "127.0.0.1", () => {
  const { port } = /** @type {import("node:net").AddressInfo} */ (server.address());
  process.stdout.write(`dbos listening on http://127.0.0.1:${port}\n`);
});
