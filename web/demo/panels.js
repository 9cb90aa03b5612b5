// Draws the clicks, the saga and the ledger.

/** @typedef {"" | "good" | "echo" | "warn" | "bad"} Tone */
/** @typedef {{ tone: Tone, title: string, status?: number, stopped?: boolean }} Outcome */
/** @typedef {{ at: string, cause: string, note: string | null, status: string | null, sagaState: string | null }} Change */
/** @typedef {{ status: string, amount: number, capturedAmount: number, shutOut: boolean, refunds: { amount: number, status: string }[], calls: Record<string, number> }} LedgerPayment */

/**
 * @typedef {object} Snapshot
 * @property {{ status: string, timeline: Change[], payments: import("../payonce.js").Payment[] }} order
 * @property {{ payments: LedgerPayment[] } | null} ledger
 */

/** @type {Record<string, Tone>} */
const TONES = {
  COMPLETED: "good",
  CAPTURED: "good",
  UNKNOWN: "warn",
  REQUIRES_ACTION: "warn",
  COMPENSATING: "warn",
  COMPENSATED: "bad",
  FAILED: "bad",
  DECLINED: "bad",
};

export const won = new Intl.NumberFormat("en", { style: "currency", currency: "KRW" }).format;

/** @param {string} id */
export function element(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

export function clear() {
  for (const id of ["clicks", "saga", "ledger", "order-status"]) element(id).replaceChildren();
  element("challenge").hidden = element("trouble").hidden = true;
  element("charge-count").textContent = "0";
  countClicks();
}

/** @param {Promise<Outcome>} answered */
export async function showClick(answered) {
  const began = performance.now();
  const waiting = item("", "sent", "waiting…");
  element("clicks").append(waiting);
  countClicks();

  const { tone, title, status, stopped } = await answered;
  const took = `${Math.round(performance.now() - began)} ms`;
  const done = item(tone, title, status ? `${status} · ${took}` : took);
  done.classList.toggle("stopped", stopped === true);
  waiting.replaceWith(done);
  countClicks();
}

/** @param {Snapshot} snapshot */
export function showSnapshot({ order, ledger }) {
  const changes = order.timeline.filter((change) => change.sagaState);
  element("saga").replaceChildren(...changes.map((change) => changeItem(change, changes[0].at)));
  element("saga").scrollTop = element("saga").scrollHeight;
  const failure = order.payments.at(-1)?.failure;
  element("order-status").textContent =
    `order ${words(order.status)}${failure ? `: ${failure.message}` : ""}`;

  const payments = ledger?.payments ?? [];
  element("ledger").replaceChildren(...payments.map(ledgerItem));
  element("charge-count").textContent = String(payments.filter((it) => kept(it) > 0).length);

  const action = order.payments.at(-1)?.nextAction;
  element("challenge").hidden = !action;
  if (action) element("challenge").setAttribute("href", action.url);
}

/** @param {unknown} error */
export function showTrouble(error) {
  element("trouble").textContent = error instanceof Error ? error.message : String(error);
  element("trouble").hidden = false;
}

/** @param {string} name Such as `ORDER_CREATED`. */
export function words(name) {
  return name.toLowerCase().replaceAll("_", " ");
}

function countClicks() {
  element("click-count").textContent = String(element("clicks").childElementCount);
  element("stopped-count").textContent = String(document.querySelectorAll(".stopped").length);
}

/**
 * @param {Change} change
 * @param {string} start
 */
function changeItem({ at, cause, note, status, sagaState }, start) {
  const tone = TONES[sagaState ?? ""] ?? (TONES[status ?? ""] === "warn" ? "warn" : "echo");
  const details = [`+${Date.parse(at) - Date.parse(start)} ms`, words(cause), note];
  return item(tone, `${sagaState} · ${status}`, details.filter(Boolean).join(" · "));
}

/** @param {LedgerPayment} payment */
function ledgerItem(payment) {
  const { status, amount, capturedAmount, shutOut, calls } = payment;
  const received = Object.entries(calls).filter(([, count]) => count > 0);
  const details = received.map(([call, count]) => `${count} ${call}`).join(" · ");
  if (shutOut) return item("", "Shut out before it arrived", details);
  if (capturedAmount > 0 && kept(payment) === 0) {
    return item("warn", `${won(amount)} captured, then refunded`, details);
  }
  return item(TONES[status] ?? "", `${amount ? won(amount) : ""} ${words(status)}`, details);
}

/** @param {LedgerPayment} payment */
function kept({ capturedAmount, refunds }) {
  const returned = refunds.filter((refund) => refund.status === "SUCCEEDED");
  return returned.reduce((left, refund) => left - refund.amount, capturedAmount);
}

/**
 * @param {Tone} tone
 * @param {string} title
 * @param {string} details
 */
function item(tone, title, details) {
  const made = Object.assign(document.createElement("li"), { className: tone });
  made.append(
    Object.assign(document.createElement("b"), { textContent: title }),
    Object.assign(document.createElement("small"), { textContent: details }),
  );
  return made;
}
