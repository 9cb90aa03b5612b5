// Signs in, then shows the page that the address names.

import { get, session, token } from "./api.js";
import { fill, h } from "./dom.js";
import { complaint, count } from "./format.js";
import { deliveries } from "./pages/deliveries.js";
import { disputes } from "./pages/disputes.js";
import { order } from "./pages/order.js";
import { overview } from "./pages/overview.js";
import { payments, search } from "./pages/payments.js";
import { providers } from "./pages/providers.js";
import { reviews } from "./pages/reviews.js";
import { settlements } from "./pages/settlements.js";
import { shards } from "./pages/shards.js";
import { address, button, heading, live, onSubmit } from "./view.js";

/**
 * @typedef {object} Page
 * @property {string} title
 * @property {(context: import("./view.js").Context) => import("./dom.js").Child[]} draw
 * @property {string} [under] The menu entry of a page that has none of its own.
 */

/** @type {Map<string, Page>} */
const PAGES = new Map([
  ["overview", { title: "Overview", draw: overview }],
  ["payments", { title: "Payments", draw: payments }],
  ["search", { title: "Search", draw: search, under: "payments" }],
  ["order", { title: "Order", draw: order, under: "payments" }],
  ["reviews", { title: "Reviews", draw: reviews }],
  ["disputes", { title: "Disputes", draw: disputes }],
  ["deliveries", { title: "Deliveries", draw: deliveries }],
  ["providers", { title: "Providers", draw: providers }],
  ["settlements", { title: "Settlements", draw: settlements }],
  ["shards", { title: "Shards", draw: shards }],
]);

/** @type {Page} */
const MISSING = {
  title: "Not found",
  draw: () => [heading("Not found", "There is no such page.")],
};

const brand = () =>
  h("div", { class: "brand" }, h("img", { src: "console/icon.svg", alt: "" }), "payonce");

function signOut() {
  token.forget();
  location.reload();
}

async function start() {
  if (!token.get()) return showSignIn("");
  await get("about").then(showConsole, (error) => showSignIn(complaint(error)));
}

/** @param {string} problem */
function showSignIn(problem) {
  const field = h("input", { id: "token", type: "password", required: true });
  const form = h(
    "form",
    { class: "card stack sign-in" },
    brand(),
    h("label", {}, "Admin token", field),
    problem && h("p", { class: "problem", role: "alert" }, problem),
    h("button", { class: "primary" }, "Sign in"),
    h(
      "p",
      { class: "muted small" },
      "It is admin.token in the configuration, and this tab keeps it.",
    ),
  );
  onSubmit(form, () => {
    const typed = field.value.trim();
    if (!/^[ -~]+$/.test(typed)) return showSignIn("The admin token is wrong");
    token.set(typed);
    return start();
  });
  fill(document.body, form);
  field.focus();
}

/** @param {import("./api.js").About} about */
function showConsole(about) {
  const main = h("main", { class: "stack" });
  const links = [...PAGES]
    .filter(([, page]) => !page.under)
    .map(([name, { title }]) =>
      h("a", { href: address(name) }, title, name === "reviews" && openReviews()),
    );
  const version = h("span", {}, `v${about.version}`);
  const footer = h("div", { class: "row" }, version, button("Sign out", signOut, "plain"));
  const sidebar = h("aside", {}, brand(), h("nav", {}, ...links), footer);
  const where = h("span", { class: "muted small" }, `${location.host} · times in UTC`);
  fill(
    document.body,
    sidebar,
    h("div", { class: "page" }, h("header", {}, searchBox(), where), main),
  );

  let visit = new AbortController();
  function route() {
    visit.abort();
    visit = new AbortController();
    const [, path, query] = /^#?\/?([^?]*)\??(.*)/.exec(location.hash) ?? [];
    const name = path || "overview";
    const page = PAGES.get(name) ?? MISSING;
    for (const link of links) {
      link.ariaCurrent = link.hash === address(page.under ?? name) ? "page" : null;
    }
    document.title = `${page.title} · payonce`;
    document.querySelector("dialog")?.close();
    fill(main, ...page.draw({ about, query: new URLSearchParams(query), signal: visit.signal }));
    window.scrollTo(0, 0);
  }
  window.addEventListener("hashchange", route);
  session.addEventListener("refused", signOut);
  route();
}

function openReviews() {
  const load = async () => (await get("backlog")).reviewsOpen;
  return live(new AbortController().signal, 10, load, (cases) => [
    cases > 0 && h("span", { class: "counter" }, count(cases)),
  ]);
}

function searchBox() {
  const placeholder = "Search by order, payment, refund or idempotency key";
  const field = h("input", {
    type: "search",
    placeholder,
    "aria-label": placeholder,
    required: true,
  });
  return onSubmit(h("form", { role: "search" }, field), () => {
    location.hash = address("search", { q: field.value });
  });
}

start();
