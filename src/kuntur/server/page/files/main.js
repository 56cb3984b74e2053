// Choose the view from the address, and keep it up to date.

import { get, hasToken, Refusal, session, useToken } from "./api.js";
import { el, show } from "./dom.js";
import { job } from "./job.js";
import { jobs } from "./jobs.js";
import { machines } from "./machines.js";
import { overview } from "./overview.js";
import { empty, problem, prose } from "./parts.js";

const LEAST_PAUSE = 1500, MOST_PAUSE = 30000; // a view that is slow to load is loaded less often
const main = document.querySelector("main");
let turn = 0, timer, shown = null;

function route() {
  const [path, query] = location.hash.replace(/^#\/?/, "").split(/\?(.*)/s);
  const [view, id] = path.split("/");
  return { path, view, id, query: Object.fromEntries(new URLSearchParams(query)) };
}

async function load({ view, id, query }) {
  if (!hasToken()) return login(null);
  session.identity ??= await get("identity");
  if (view === "jobs") return id ? job(id, query) : jobs(query);
  if (view === "machines") return machines(query);
  if (view === "") return overview(query);
  throw new Refusal(404, { cause: "there is no such page", remedy: "Choose a view above." });
}

function login(refusal) {
  const onsubmit = (event) => {
    event.preventDefault();
    useToken(new FormData(event.target).get("token").trim().replace(/^.*#token=/, ""));
    refresh();
  };
  session.identity = null;
  return el("section", { class: "card login" }, el("h1", {}, "Log in"), refusal && problem(refusal),
    el("p", {}, prose("Run `kuntur web` and open the address that it prints, or paste a token.")),
    el("form", { class: "filters", onsubmit },
      el("label", { class: "wide" }, "Token",
        el("input", { type: "password", name: "token", required: true })),
      el("button", {}, "Log in")));
}

function logOut() {
  useToken("");
  refresh();
}

async function refresh() {
  clearTimeout(timer);
  const mine = ++turn, began = Date.now(), wanted = route();
  let content, trouble;
  try {
    content = await load(wanted);
  } catch (refusal) {
    if (refusal.status === 401) content = login(refusal);
    else if (refusal.status >= 400 && refusal.status < 429) content = problem(refusal);
    else trouble = problem(refusal); // what was shown last stays, dimmed
  }
  if (mine !== turn) return;
  if (trouble && shown !== wanted.path) content = empty("Nothing could be loaded yet.");
  if (content) draw(wanted, content);
  show(document.getElementById("trouble"), trouble);
  main.classList.toggle("stale", Boolean(trouble));
  const pause = Math.min(Math.max(LEAST_PAUSE, 5 * (Date.now() - began)), MOST_PAUSE);
  if ((session.identity || trouble) && !document.hidden) timer = setTimeout(refresh, pause);
}

function draw({ path, view }, content) {
  const isAnother = shown !== null && shown !== path;
  if (isAnother) main.replaceChildren();
  show(main, content);
  shown = path;
  document.title = [main.querySelector("h1")?.textContent, "Kuntur"].filter(Boolean).join(" · ");
  for (const link of document.querySelectorAll("header nav a")) {
    link.ariaCurrent = link.hash === `#/${view}` ? "page" : null;
  }
  show(document.getElementById("who"), session.identity &&
    [session.identity.user, el("button", { onclick: logOut }, "Log out")]);
  if (isAnother) {
    main.focus({ preventScroll: true });
    scrollTo(0, 0);
  }
}

function arrive() {
  if (location.hash.startsWith("#token=")) {
    useToken(location.hash.slice("#token=".length));
    history.replaceState(null, "", "#/"); // so that no bookmark or shared link has it
  }
  refresh();
}

addEventListener("hashchange", arrive);
addEventListener("changed", refresh);
document.addEventListener("visibilitychange", () => document.hidden || refresh());
arrive();
