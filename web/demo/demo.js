// The demo checkout: makes an order, sends its clicks and watches what becomes of them.

import { pay, PayonceError } from "../payonce.js";
import { clear, element, showClick, showSnapshot, showTrouble, won, words } from "./panels.js";

/** @typedef {import("./panels.js").Outcome} Outcome */
/** @typedef {{ orderId: string, clientSecret: string, paymentMethodToken: string, signal: AbortSignal }} Order */

const STORM_CLICKS = 20;

/** @type {Record<string, string>} */
const EXPLANATIONS = {
  tok_ok: "The money is held, the stock is reserved, and the money is captured.",
  tok_slow: "The provider takes three seconds: long enough for a buyer to click again.",
  tok_lost_reply: "The provider acts, and its answer is lost. payonce asks what happened, and never sends it again.",
  tok_lost_request: "The request never arrives. The order stays locked until payonce has shut that request out.",
  tok_late: "The request arrives after payonce gave up on it, and finds itself shut out.",
  tok_declined: "The card is declined, and the order is free for another try under a new key.",
  tok_3ds: "The bank wants the buyer to confirm. The order stays locked meanwhile.",
  sold_out: "The money is held, then the stock step refuses. The hold is voided and the order step undone.",
  too_few_points: "The money is captured, then the points step refuses. It is refunded and every step undone.",
};

/** @type {Order | undefined} */
let order;
let ended = new AbortController();
/** @type {EventSource | undefined} */
let watching;
/** @type {Set<string>} */
const seenPayments = new Set();

element("pay").addEventListener("click", click);
element("storm").addEventListener("click", () => Array.from({ length: STORM_CLICKS }, click));
element("again").addEventListener("click", newOrder);
element("faults").addEventListener("change", newOrder);
document.addEventListener("visibilitychange", watch);
newOrder();

async function newOrder() {
  ended.abort();
  const { signal } = (ended = new AbortController());
  const fault = chosen("fault");
  const isToken = fault.startsWith("tok_");
  use(undefined);
  element("explanation").textContent = EXPLANATIONS[fault];
  try {
    const body = JSON.stringify({ basket: isToken ? "in_stock" : fault });
    const answer = await fetch("demo/orders", { method: "POST", body, signal });
    const { orderId, clientSecret, amount, detail } = await answer.json();
    if (!answer.ok) throw new Error(detail);
    element("order").textContent = `Order ${orderId.slice(0, 8)}`;
    element("price").textContent = won(amount);
    element("pay").textContent = `Pay ${won(amount)}`;
    use({ orderId, clientSecret, paymentMethodToken: isToken ? fault : "tok_ok", signal });
  } catch (error) {
    if (!signal.aborted) showTrouble(error);
  }
}

/** @param {Order | undefined} next */
function use(next) {
  order = next;
  clear();
  for (const id of ["pay", "storm"]) element(id).toggleAttribute("disabled", !order);
  watch();
}

/** Hidden tabs let go, since all tabs share the browser's six connections to the gateway. */
function watch() {
  watching?.close();
  if (!order || document.hidden) return;
  let shown = "";
  watching = new EventSource(`demo/orders/${order.orderId}`);
  watching.addEventListener("message", ({ data }) => {
    if (data !== shown) showSnapshot(JSON.parse(data));
    shown = data;
  });
}

function click() {
  if (!order) return;
  const sender = chosen("sender");
  const key = sender === "same" ? "one-key" : `key-${Math.random()}`;
  const answered = sender === "library" ? throughLibrary(order) : byHand(order, key);
  showClick(answered.catch(() => ({ tone: "bad", title: "no answer" })));
}

/**
 * A page with no care at all: one request for each click.
 * @param {Order} order
 * @param {string} key
 * @returns {Promise<Outcome>}
 */
async function byHand({ orderId, clientSecret, paymentMethodToken, signal }, key) {
  const answer = await fetch("payments/checkout", {
    method: "POST",
    headers: { Authorization: `Bearer ${clientSecret}`, "Idempotency-Key": key },
    body: JSON.stringify({ orderId, paymentMethodToken }),
    signal,
  });
  const { status } = answer;
  const { code = "" } = await answer.json();
  if (answer.headers.has("Idempotent-Replayed")) {
    return { tone: "echo", title: "replayed", status, stopped: true };
  }
  if (status === 200) return { tone: "good", title: "paid", status };
  if (status === 202) return { tone: "warn", title: "under way", status };
  const title = words(code).replace(/^(order|payment) /, "");
  return status === 409 ? { tone: "", title, status, stopped: true } : { tone: "bad", title, status };
}

/**
 * @param {Order} order
 * @returns {Promise<Outcome>}
 */
async function throughLibrary(order) {
  try {
    // The challenge is offered as a link, so that this page stays open.
    const { paymentId } = await pay({ ...order, onAction: () => {} });
    return outcomeOf(paymentId, { tone: "good", title: "paid" });
  } catch (error) {
    if (!(error instanceof PayonceError)) throw error;
    return outcomeOf(error.paymentId, { tone: "bad", title: words(error.code) });
  }
}

/**
 * @param {string | undefined} paymentId
 * @param {Outcome} first For the first click that ends with this payment.
 * @returns {Outcome}
 */
function outcomeOf(paymentId, first) {
  if (!paymentId) return first;
  if (seenPayments.has(paymentId)) return { tone: "echo", title: "same payment", stopped: true };
  seenPayments.add(paymentId);
  return first;
}

/** @param {string} name */
function chosen(name) {
  return String(new FormData(/** @type {HTMLFormElement} */ (element("checkout"))).get(name));
}
