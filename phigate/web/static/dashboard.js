// Keeps the page up to date. Φ is streamed; the rest is polled, so a busy world costs the worker no more than a quiet
// one. A tab that is not visible asks for nothing.

import * as api from "./api.js";
import { approve, resolve } from "./controls.js";
import { byId, el, notify, plain, sheet } from "./dom.js";
import { entityDetails, showDecisions, showWorld } from "./panels.js";
import { drawTimeline } from "./timeline.js";

const POLL_MS = 1000;
const WORLDS_MS = 15_000;
const POINTS = 1000;
const DECISIONS = 50;

const main = document.querySelector("main");
const pause = (ms) => new Promise((wake) => setTimeout(wake, ms));
const chosenWorld = () => new URLSearchParams(location.hash.slice(1)).get("world");
const unless = (...statuses) => (error) => (statuses.includes(error.status) ? null : Promise.reject(error));

let caller;
let watching = new AbortController();
let worldsListedAt = 0;

async function signIn() {
  for (;;) {
    try {
      return await api.read("me");
    } catch (error) {
      if (error.status === 401) await askForToken(api.hasToken() ? "This token is not known." : "");
      else await showTrouble(error);
    }
  }
}

async function askForToken(problem) {
  const dialog = byId("sign-in");
  dialog.querySelector(".problem").textContent = problem;
  dialog.showModal();
  await new Promise((closed) => (dialog.onclose = closed));
  api.setToken(dialog.querySelector("input").value.trim());
  dialog.querySelector("form").reset();
}

function showStatus(text, tone) {
  Object.assign(byId("status"), { textContent: plain(text), className: tone });
  main.classList.toggle("out-of-date", tone !== "healthy");
}

function showTrouble(error) {
  if (error.status === 401) location.reload();
  showStatus(`Not live: ${error.status ? error.message : "the worker does not answer"}`, "pause");
  return pause(2 * POLL_MS);
}

function showEmpty(message) {
  Object.assign(byId("empty"), { textContent: plain(message), hidden: !message });
  main.hidden = Boolean(message);
}

async function listWorlds() {
  const worlds = await api.read("worlds");
  const chosen = chosenWorld();
  const names = [...new Set([...worlds, ...(chosen ? [chosen] : [])])];
  if (names.join("\n") !== [...byId("world").options].map((option) => option.value).join("\n")) {
    byId("world").replaceChildren(...names.map((name) => el("option", { value: name }, name)));
  }
  byId("world").value = chosen ?? "";
  worldsListedAt = names.length ? Date.now() : 0;
  if (!chosen && names.length) location.replace(`#${new URLSearchParams({ world: names[0] })}`);
}

function abilities(world) {
  const inspect = (entity) =>
    api.read("entity", { world, entity }).then(
      (view) => sheet(entity, entityDetails(view)),
      (error) => notify(error.message, "blocked"),
    );
  if (caller.role !== "operator") return { inspect };
  return {
    inspect,
    approve: (decision) => approve(decision, caller.name ?? "dashboard"),
    resolve: (claim) => resolve(world, claim),
  };
}

async function readDecisions(world) {
  const action = byId("find").value.trim();
  if (action) return [await api.read("decision", { world, action }).catch(unless(400, 404))].filter(Boolean);
  const filter = byId("blocked-only").checked ? { status: "blocked" } : {};
  return api.read("decisions", { world, limit: DECISIONS, ...filter });
}

async function refresh(world, updates, signal) {
  const view = await api.read("world", { world }).catch(unless(404));
  const decisions = view && !byId("hold").checked ? await readDecisions(world) : null;
  if (signal.aborted) return;
  showEmpty(view ? "" : `The world ${world} has had no event yet.`);
  if (!view) return;
  showWorld(view, abilities(world));
  if (decisions) showDecisions(decisions, abilities(world));
  const newer = updates.length > 0 && Date.parse(updates.at(-1).at) > Date.parse(view.at);
  drawTimeline(byId("timeline"), newer ? updates : [...updates, view], Number(byId("span").value));
}

async function keepRefreshing(world, updates, signal) {
  while (!signal.aborted) {
    try {
      if (world) await refresh(world, updates, signal);
      else showEmpty("There is no world yet. One appears here with its first event.");
      showStatus("Live", "healthy");
      // One partition in recovery must not hide a world on another.
      if (Date.now() - worldsListedAt > WORLDS_MS) await listWorlds().catch(unless(world ? 503 : 0));
      await pause(POLL_MS);
    } catch (error) {
      if (!signal.aborted) await showTrouble(error);
    }
  }
}

async function keepFollowing(world, updates, signal) {
  while (!signal.aborted) {
    try {
      const stream = await api.follow(world, ["coherence"], signal);
      updates.splice(0, Infinity, ...(await api.read("coherence", { world, limit: POINTS })));
      for await (const [, update] of stream) {
        if (updates.length > 0 && Date.parse(update.at) < Date.parse(updates.at(-1).at)) continue;
        if (updates.push(update) > POINTS) updates.shift();
      }
    } catch {
      // The poll meets the same trouble, and shows it.
    }
    await pause(POLL_MS);
  }
}

function watch() {
  watching.abort();
  if (document.hidden) return;
  watching = new AbortController();
  const [world, updates] = [chosenWorld(), []];
  document.title = world ? `${plain(world)} · phigate` : "phigate";
  keepRefreshing(world, updates, watching.signal);
  if (world) keepFollowing(world, updates, watching.signal);
}

caller = await signIn();
byId("caller").textContent = caller.name ? plain(`${caller.name} · ${caller.role}`) : "local operator";
byId("sign-out").hidden = !caller.name;
byId("sign-out").onclick = () => {
  api.setToken(null);
  location.reload();
};
byId("world").onchange = (event) => (location.hash = new URLSearchParams({ world: event.target.value }));
document.onvisibilitychange = watch;
window.onhashchange = () => {
  [main.hidden, byId("hold").checked, worldsListedAt] = [true, false, 0];
  watch();
};
watch();
