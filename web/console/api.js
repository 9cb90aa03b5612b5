// The admin API. The token lasts as long as the tab, and only ever travels in a header.

const TOKEN = "payonce.adminToken";
const TIMEOUT_MS = 30_000;

/** @typedef {Record<string, string | null | undefined>} Query */

/**
 * @typedef {object} About
 * @property {string} version
 * @property {string[]} merchants
 * @property {number} maxShards
 * @property {Record<string, number>} currencyDecimals
 */

/**
 * @typedef {object} Backlog
 * @property {number} paymentsOpen
 * @property {number} paymentsUnknown
 * @property {number} paymentsCompensating
 * @property {number} reviewsOpen
 * @property {number} disputesOpen
 * @property {number} outboxOldestSeconds
 */

/** Announces `refused` when the gateway no longer takes the token. */
export const session = new EventTarget();

export const token = {
  get: () => sessionStorage.getItem(TOKEN),
  set: (/** @type {string} */ value) => sessionStorage.setItem(TOKEN, value),
  forget: () => sessionStorage.removeItem(TOKEN),
};

/**
 * @param {string} path
 * @param {Query} query Empty values are left out.
 */
export function withQuery(path, query) {
  const pairs = Object.entries(query).flatMap(([name, value]) => (value ? [[name, value]] : []));
  return pairs.length ? `${path}?${new URLSearchParams(pairs)}` : path;
}

/**
 * @param {string} path
 * @param {Query} [query]
 */
export function get(path, query = {}) {
  return send("GET", withQuery(path, query));
}

/**
 * @param {string} method
 * @param {string} path Below `/admin/`.
 * @param {object} [body]
 * @returns {Promise<any>}
 */
export async function send(method, path, body) {
  const response = await fetch(`admin/${path}`, {
    method,
    headers: { Authorization: `Bearer ${token.get()}`, "Content-Type": "application/json" },
    body: JSON.stringify(body),
    cache: "no-store",
    signal: AbortSignal.timeout(TIMEOUT_MS),
  }).catch(() => {
    const doubt = method === "GET" ? "" : ", so this may or may not have been done";
    throw new Error(`the gateway did not answer${doubt}`);
  });
  if (response.ok) return response.json();
  if (response.status === 401) session.dispatchEvent(new Event("refused"));
  const problem = await response.json().catch(() => ({}));
  throw new Error(problem.detail ?? `the gateway answered ${response.status}`);
}
