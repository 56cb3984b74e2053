import { actions } from "./actions.js";
import { get, post, session } from "./api.js";
import { gauge, plot } from "./charts.js";
import { el } from "./dom.js";
import {
  address, badge, choices, dim, empty, heading, jobLink, link, NO_MACHINE, prose, section, table,
} from "./parts.js";
import { count, duration, number, shortName } from "./words.js";

const PERIODS = [["600", "10 minutes"], ["3600", "Hour"], ["86400", "Day"]];
const STUCK = ["unmatchable", "over_limit", "refused", "no_worker", "closed"];
const MOST_CAUSES = 10, MOST_USERS = 20, MOST_ACTED_ON = 20000;

// Sorting a deep queue by cause takes seconds, so the rest of the view does not wait for it.
const causes = { found: null, due: 0, user: null };
addEventListener("changed", () => { if (causes.due < Infinity) causes.due = 0; });

async function findCauses() {
  const began = Date.now();
  causes.due = Infinity;
  try {
    const all = await post("jobs/why", { states: ["held", "idle"] });
    causes.found = all.filter((each) => each.state === "held" || STUCK.includes(each.waits_for));
  } finally {
    causes.due = Date.now() + 10 * (Date.now() - began);
  }
}

export async function overview({ seconds = "3600" }) {
  const { user } = session.identity;
  if (causes.user !== user) Object.assign(causes, { found: null, due: 0, user });
  const patience = new Promise((resolve) => setTimeout(resolve, 500));
  const finding = Date.now() >= causes.due && Promise.race([findCauses(), patience]);
  const [pool, shares] = await Promise.all([get("overview", { seconds }), get("users"), finding]);
  return [
    heading("Overview",
      choices("Period", PERIODS, seconds, (value) => address("", { seconds: value }))),
    el("div", { class: "plots" },
      plot("Running", "running", pool.levels, "running"),
      plot("Idle", "idle", pool.levels, "idle"),
      plot("Held", "held", pool.levels, "held"),
      plot("Cores in use", "cores", pool.levels, "cores_used", "cores")),
    section("Needs attention", attention(pool)),
    section("Shares", users(shares)),
  ];
}

function attention(pool) {
  const found = causes.found ?? [];
  const items = [
    ...found.slice(0, MOST_CAUSES).map(cause),
    ...pool.set_aside.map(({ machine, reason }) => item(machine, badge("failed", "set aside"),
      [prose(reason), dim("Machine ", link(machine, "machines", { text: machine }))])),
    ...pool.absent.map(({ machine, lost_for: lostFor, jobs }) =>
      item(machine, badge("failed", "out of contact"),
        `${machine} has been silent for ${duration(lostFor)}, with ${count(jobs, "job")}.`)),
    !pool.machines && item("none", badge("held", "no machine"), prose(NO_MACHINE)),
  ].filter(Boolean);
  const whose = session.identity.rights.includes("ADMINISTRATOR") ? "" : " of yours";
  if (!items.length) {
    return empty(causes.found ? `Nothing does. No job${whose} is held or stuck.` : "Looking…");
  }
  return [el("ul", { class: "attention" }, items), found.length > MOST_CAUSES &&
    empty(`${count(found.length - MOST_CAUSES, "rarer cause")} left out. `,
      link("See the held jobs", "jobs", { state: "held" }))];
}

const item = (key, ...parts) =>
  el("li", { "data-key": key }, parts.map((part) => el("div", {}, part)));

function cause(each) {
  const isHeld = each.state === "held";
  const label = `${number(each.count)} ${isHeld ? "held" : "stuck"}`;
  const mayAct = session.identity.rights.includes("WRITE") && each.count <= MOST_ACTED_ON;
  const ids = mayAct && each.spans.flatMap(({ cluster, first, last }) =>
    Array.from({ length: last - first + 1 }, (_, place) => `${cluster}.${first + place}`));
  const what = each.count > 1 ? `${count(each.count, "job")} like ${each.job}` : `job ${each.job}`;
  return item(each.job, badge(isHeld ? "held" : "failed", label),
    [prose(each.cause), dim(each.count > 1 ? "For example, job " : "Job ", jobLink(each.job))],
    mayAct && actions(ids, isHeld ? ["held"] : [], what, `JobStatus == ${isHeld ? 5 : 1}`));
}

function users(shares) {
  const active = shares.users.filter((each) => each.running || each.idle)
    .sort((one, other) => other.in_use - one.in_use);
  if (!active.length) return empty("Nobody has running or idle jobs.");
  const row = ({ name, in_use: used, share, running, idle, effective_priority: priority }) => ({
    key: name,
    cells: [shortName(name),
      gauge(used, shares.pool_size, `${number(used)} in use, ${number(share)} due`, "cores", share),
      number(running), number(idle), number(priority)],
  });
  return [
    table(["User", "Cores", "#Running", "#Idle", "#Priority"],
      active.slice(0, MOST_USERS).map(row)),
    active.length > MOST_USERS && empty("`kuntur users` lists the others."),
  ];
}
