// Pays an order from a browser, once. It has no dependencies, and `payonce.d.ts` has its types.

/**
 * @typedef {object} Payment
 * @property {string} paymentId
 * @property {string} orderId
 * @property {"AUTHORIZING" | "UNKNOWN" | "REQUIRES_ACTION" | "AUTHORIZED" | "CAPTURED" | "VOIDED" | "REFUNDED" | "FAILED"} status
 * @property {"STARTED" | "ORDER_CREATED" | "PAYMENT_AUTHORIZED" | "INVENTORY_RESERVED" | "COMPLETED" | "FAILED" | "COMPENSATING" | "COMPENSATED"} sagaState
 * @property {number} amount In minor units.
 * @property {string} currency
 * @property {number} capturedAmount
 * @property {number} refundedAmount
 * @property {number} [disputedAmount]
 * @property {string} provider
 * @property {string | null} pgPaymentId
 * @property {Failure | null} failure
 * @property {NextAction | null} nextAction
 * @property {"automatic" | "manual"} [capture]
 * @property {string} [description]
 * @property {string} createdAt
 */

/**
 * @typedef {object} Failure
 * @property {"provider" | "step" | "gateway"} source
 * @property {string} code
 * @property {string | null} providerCode
 * @property {string | null} step
 * @property {string} message
 */

/** @typedef {{ type: "redirect", url: string, expiresAt: string }} NextAction */

/**
 * @typedef {object} OrderOptions
 * @property {string} orderId
 * @property {string} clientSecret From your server's `PUT /orders/{orderId}`.
 * @property {string} [baseUrl] The gateway. By default, where this module came from.
 * @property {(payment: Payment) => void} [onUpdate] Called with each state that is seen.
 * @property {AbortSignal} [signal] Stops the waiting, not the payment.
 * @property {number} [retryFor] Milliseconds to keep trying a gateway that is away: 30,000.
 */

/**
 * @typedef {object} PaymentOptions
 * @property {string} paymentMethodToken
 * @property {string} [provider]
 * @property {string} [returnUrl] Where the buyer returns after a challenge. By default, this page.
 * @property {(action: NextAction) => void} [onAction] Shows a challenge. By default, goes there.
 */

const FIRST_DELAY = 250;
const MAX_DELAY = 2000;
const RETRY_FOR = 30_000;
/** Longer than a gateway keeps a request waiting; a shorter one would only cause a resend. */
const REQUEST_TIMEOUT = 35_000;

export class PayonceError extends Error {
  /** @param {{ code: string, detail: string, status?: number, payment?: Payment, paymentId?: string }} problem */
  constructor(problem) {
    super(problem.detail);
    this.name = "PayonceError";
    /** The API's `code`, or `unreachable`: the outcome is unknown, and paying again is safe. */
    this.code = problem.code;
    this.status = problem.status;
    /** With `payment_failed`. Its `failure` says why. */
    this.payment = problem.payment;
    this.paymentId = problem.paymentId ?? problem.payment?.paymentId;
  }
}

/** @type {Map<string, { outcome: Promise<Payment>, shownActions: Set<string> }>} */
const running = new Map();

/**
 * Pays the order, or follows the payment that already has it. Call it on every click: calls for
 * an order that this page is already paying share the first one's options and outcome.
 * @param {OrderOptions & PaymentOptions} options
 * @returns {Promise<Payment>} Completed, or held for a manual capture. Rejects with a `PayonceError`.
 */
export function pay(options) {
  const name = nameOf(options);
  const joined = running.get(name);
  if (joined) {
    // A buyer who has left the challenge and clicks again wants it back.
    joined.shownActions.clear();
    return joined.outcome;
  }
  /** @type {Set<string>} */
  const shownActions = new Set();
  const outcome = checkout(options)
    .then((payment) =>
      follow(options, payment, (action) => {
        if (shownActions.has(action.url)) return;
        shownActions.add(action.url);
        (options.onAction ?? redirect)(action);
      }),
    )
    .finally(() => running.delete(name));
  running.set(name, { outcome, shownActions });
  return outcome;
}

/**
 * Call it when the page loads: after a reload or a challenge, it waits for the payment's outcome.
 * It never starts a payment, and never leaves the page.
 * @param {OrderOptions} options
 * @returns {Promise<Payment | null>} As `pay`, or null if the order is waiting to be paid.
 */
export async function resume(options) {
  const order = await readOrder(options);
  if (order.status === "CANCELLED") {
    throw new PayonceError({ code: "order_cancelled", detail: "this order was cancelled" });
  }
  // A failure is news only to the tab that is still waiting for an outcome.
  const isNews = order.status !== "OPEN" || keys.get(nameOf(options)) !== null;
  const last = order.payments.at(-1);
  return last && isNews ? follow(options, last) : null;
}

/**
 * Gives up a payment that is waiting for a challenge, so that the buyer can pay another way.
 * @param {OrderOptions} options
 * @returns {Promise<Payment | null>} The payment once it has ended, or null if none was waiting.
 */
export async function abandon(options) {
  const waiting = (await readOrder(options)).payments.find((payment) => payment.nextAction);
  if (!waiting) return null;
  const paying = running.get(nameOf(options));
  const voided = await send(options, "POST", `payments/${waiting.paymentId}/void`);
  // Otherwise the next `pay` could still join the call that is about to fail.
  const [ended] = await Promise.all([settled(options, voided), paying?.outcome.catch(() => {})]);
  return ended;
}

/**
 * @param {OrderOptions & PaymentOptions} options
 * @returns {Promise<Payment>} Ours, or the one that won the order.
 */
async function checkout(options) {
  const { orderId, paymentMethodToken, provider } = options;
  const returnUrl = options.returnUrl ?? globalThis.location?.href;
  const body = JSON.stringify({ orderId, paymentMethodToken, provider, returnUrl });
  const name = nameOf(options);
  const kept = keys.get(name);
  try {
    return await send(options, "POST", "payments/checkout", { body, key: kept ?? keys.make(name) });
  } catch (error) {
    if (!(error instanceof PayonceError)) throw error;
    if (error.payment) return error.payment;
    if (error.paymentId) return send(options, "GET", `payments/${error.paymentId}`);
    if (error.code !== "idempotency_key_reused" || kept === null) throw error;
    // The kept key was another card's. A new one is safe, since the order is the guard.
    keys.forget(name);
    return checkout(options);
  }
}

/**
 * @param {OrderOptions} options
 * @param {Payment} payment
 * @param {(action: NextAction) => void} [show]
 */
async function follow(options, payment, show) {
  const ended = await settled(options, payment, show);
  if (!ended.failure) return ended;
  const detail = ended.failure.message;
  throw new PayonceError({ code: "payment_failed", status: 402, detail, payment: ended });
}

/**
 * @param {OrderOptions} options
 * @param {Payment} payment
 * @param {(action: NextAction) => void} [show]
 */
async function settled(options, payment, show) {
  const name = nameOf(options);
  const key = keys.get(name);
  for (let tries = 0; !isSettled(payment); tries++) {
    options.onUpdate?.(payment);
    if (payment.nextAction) show?.(payment.nextAction);
    await sleep(delay(tries), options.signal);
    payment = await send(options, "GET", `payments/${payment.paymentId}`);
  }
  // A later payment may have made its own key meanwhile.
  if (keys.get(name) === key) keys.forget(name);
  options.onUpdate?.(payment);
  return payment;
}

/** @param {Payment} payment */
function isSettled({ sagaState, status, capture }) {
  const isHeld = capture === "manual" && status === "AUTHORIZED" && sagaState === "INVENTORY_RESERVED";
  return isHeld || ["COMPLETED", "FAILED", "COMPENSATED"].includes(sagaState);
}

/** @param {NextAction} action */
function redirect({ url }) {
  // The address is a provider's text, and `javascript:` would run in the shop's page.
  if (!/^https?:\/\//i.test(url)) {
    throw new PayonceError({ code: "invalid_action", detail: "the challenge is not a web page" });
  }
  location.assign(url);
}

/**
 * @param {OrderOptions} options
 * @returns {Promise<{ status: string, payments: Payment[] }>}
 */
function readOrder(options) {
  return send(options, "GET", `orders/${encodeURIComponent(options.orderId)}`);
}

/**
 * Sends the same request until the gateway answers it.
 * @template T
 * @param {OrderOptions} options
 * @param {string} method
 * @param {string} path
 * @param {{ body?: string, key?: string }} [keyed]
 * @returns {Promise<T>}
 */
async function send(options, method, path, { body, key } = {}) {
  const url = new URL(path, baseOf(options));
  const headers = new Headers({ Authorization: `Bearer ${options.clientSecret}` });
  if (key) headers.set("Idempotency-Key", key);
  if (body) headers.set("Content-Type", "application/json");

  let deadline;
  for (let tries = 0; ; tries++) {
    const answer = await exchange(url, { method, headers, body }, options.signal);
    if (answer && answer.status < 300) return answer.json;
    const problem = typeof answer?.json?.code === "string" ? answer.json : null;
    if (answer && problem && answer.status < 500 && answer.status !== 429) {
      throw new PayonceError(problem);
    }
    deadline ??= Date.now() + (options.retryFor ?? RETRY_FOR);
    if (Date.now() >= deadline) {
      const cause = problem?.detail ?? "check baseUrl, the network and the merchant's allowed_origins";
      const detail = `no outcome from ${url.origin}: ${cause}`;
      throw new PayonceError({ code: "unreachable", status: answer?.status, detail });
    }
    await sleep(Math.max(delay(tries), (answer?.retryAfter || 0) * 1000), options.signal);
  }
}

/**
 * Null if no JSON came back.
 * @param {URL} url
 * @param {RequestInit} request
 * @param {AbortSignal} [signal]
 */
async function exchange(url, request, signal) {
  signal?.throwIfAborted();
  const controller = new AbortController();
  const abort = () => controller.abort();
  const timer = setTimeout(abort, REQUEST_TIMEOUT);
  signal?.addEventListener("abort", abort);
  try {
    const answer = await fetch(url, { ...request, signal: controller.signal });
    const retryAfter = Number(answer.headers.get("Retry-After"));
    return { status: answer.status, retryAfter, json: await answer.json() };
  } catch {
    signal?.throwIfAborted();
    return null;
  } finally {
    clearTimeout(timer);
    signal?.removeEventListener("abort", abort);
  }
}

/** @param {number} tries */
function delay(tries) {
  return Math.min(FIRST_DELAY * 2 ** tries, MAX_DELAY) * (0.5 + Math.random() / 2);
}

/**
 * @param {number} milliseconds
 * @param {AbortSignal} [signal] Ends it early.
 */
function sleep(milliseconds, signal) {
  return new Promise((resolve) => {
    const wake = () => {
      clearTimeout(timer);
      signal?.removeEventListener("abort", wake);
      resolve(undefined);
    };
    const timer = setTimeout(wake, milliseconds);
    signal?.addEventListener("abort", wake);
  });
}

/** @param {OrderOptions} options */
function baseOf({ baseUrl }) {
  if (!baseUrl) return new URL(".", import.meta.url);
  return new URL(baseUrl.replace(/\/?$/, "/"), globalThis.location?.href);
}

/** @param {OrderOptions} options */
function nameOf(options) {
  return `payonce ${baseOf(options)} ${options.orderId}`;
}

/** The idempotency key of each order that this tab is waiting for. */
const keys = {
  /** @param {string} name */
  get: (name) => withStorage((storage) => storage.getItem(name)),
  /** @param {string} name */
  forget: (name) => withStorage((storage) => storage.removeItem(name)),
  /** @param {string} name */
  make(name) {
    // `randomUUID` is missing from pages that are not served over HTTPS.
    const key = crypto.getRandomValues(new Uint32Array(4)).join("-");
    withStorage((storage) => storage.setItem(name, key));
    return key;
  },
};

/**
 * Storage may be blocked or full. A lost key costs nothing: the next one follows the first payment.
 * @template T
 * @param {(storage: Storage) => T} use
 */
function withStorage(use) {
  try {
    return use(sessionStorage);
  } catch {
    return null;
  }
}
