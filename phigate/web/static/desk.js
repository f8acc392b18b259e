// Shows the page that the address names, and keeps it and the header up to date.
//
// A page is a module with `title(query)`, `load(query)`, and `render(data, query, attention)`, which returns nodes.

import { currentAddress } from "./address.js";
import * as api from "./api.js";
import { signIn } from "./caller.js";
import { byId, el, plain } from "./dom.js";
import { count, setClock, timeLeft } from "./format.js";
import { callerTools, haltStrip, navigation } from "./header.js";
import { heldRow } from "./hold.js";
import { liveness } from "./liveness.js";
import * as action from "./pages/action.js";
import * as fleet from "./pages/fleet.js";
import * as queue from "./pages/queue.js";
import * as rules from "./pages/rules.js";
import * as search from "./pages/search.js";
import * as session from "./pages/session.js";
import * as world from "./pages/world.js";
import { patch, releaseHeights } from "./patch.js";
import { Poll } from "./poll.js";

const PAGES = new Map(Object.entries({ queue, fleet, search, rules, world, action, session }));
const POLL_MS = 1000;
const TICK_MS = 250;

const main = document.querySelector("main");
let attention;
let shown;

function openPage() {
  const { page: name, query } = currentAddress();
  const page = PAGES.get(name) ?? queue;
  shown?.poll.stop();
  const load = () => page.load(query).then((data) => ({ data }), refusalAsData);
  shown = { name, page, query, poll: new Poll(load, drawPage, { every: POLL_MS }), mayMove: true };
  main.replaceChildren();
  drawPage();
  drawHeader();
  scrollTo(0, 0);
  main.querySelector("h1").focus();
}

/** That a page does not exist, or is not this token's, is an answer and no outage. */
const refusalAsData = (error) => ([400, 403, 404].includes(error.status) ? { refusal: error } : Promise.reject(error));

function drawPage() {
  const { page, query, poll } = shown;
  if (poll.error?.status === 401) location.reload();
  const { data, refusal } = poll.data ?? {};
  const message = (refusal ?? poll.error)?.message ?? "Loading…";
  const [beside, ...body] = data ? page.render(data, query, attention.data) : [null, el("p.card.empty", message)];
  const heading = el("div.heading", { "data-key": "heading" }, el("h1", { tabindex: -1 }, page.title(query)), beside);
  const waiting = patch(main, [heading, body], shown.mayMove ? null : heldRow(main));
  shown.mayMove = false;
  Object.assign(byId("held"), { hidden: !waiting, textContent: `Holding still. Show ${count(waiting, "new row")}` });
}

function drawHeader() {
  const waiting = attention.data?.waiting;
  document.title = plain(`${waiting ? `(${waiting}) ` : ""}${shown.page.title(shown.query)} · phigate`);
  patch(byId("nav"), navigation(shown.name, waiting));
  patch(byId("caller"), callerTools(shown.query));
  patch(byId("halts"), haltStrip(attention.data, shown.query.world));
}

function tick(header = attention) {
  const [tone, state, detail] = liveness(header, shown?.poll);
  Object.assign(byId("live"), { className: tone, title: detail });
  patch(byId("live").firstElementChild, state);
  patch(byId("live").lastElementChild, detail);
  main.classList.toggle("out-of-date", tone === "pause");
  for (const node of document.querySelectorAll("[data-until]")) patch(node, timeLeft(node.dataset.until));
}

async function readAttention() {
  const data = await api.read("attention");
  setClock(data.coverage.now);
  return data;
}

function refresh() {
  attention.hurry();
  shown.poll.hurry();
}

for (;;) {
  try {
    await signIn();
    break;
  } catch (error) {
    tick({ error });
    await new Promise((wake) => setTimeout(wake, 2 * POLL_MS));
  }
}
attention = new Poll(readAttention, drawHeader, { every: POLL_MS, inBackground: true });
openPage();
setInterval(tick, TICK_MS);
addEventListener("hashchange", openPage);
addEventListener("resize", () => releaseHeights(main));
addEventListener("controlled", refresh);
document.addEventListener("visibilitychange", refresh);
byId("held").onclick = () => {
  shown.mayMove = true;
  drawPage();
};
