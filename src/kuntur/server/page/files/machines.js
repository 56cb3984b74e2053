import { get } from "./api.js";
import { gauge } from "./charts.js";
import { el } from "./dom.js";
import {
  badge, empty, filters, heading, jobLink, NO_MACHINE, pager, prose, table, textField,
} from "./parts.js";
import { count, duration, number, shortName, size } from "./words.js";

const MACHINES = 20;
const KINDS = { Busy: "running", Suspended: "suspended" };
const AMOUNTS = { Memory: size, Disk: (kibibytes) => size(kibibytes / 1024) };

export async function machines(query) {
  const { text = "", after } = query;
  const [page, absent] = await Promise.all([
    get("machines", { text, after, limit: MACHINES }), get("machines/absent"),
  ]);
  return [
    heading("Machines"),
    filters("machines", {}, textField("Name", "text", text)),
    absent.filter((each) => each.machine.includes(text)).slice(0, MACHINES).map(lost),
    page.machines.map(machine),
    !page.machines.length && empty(text ? "No connected machine has such a name." : NO_MACHINE),
    pager("machines", query, page.next),
  ];
}

function lost({ machine: name, lost_for: lostFor, jobs, first_lease_left: left }) {
  return el("section", { class: "card", "data-key": `lost ${name}` },
    el("h2", {}, `${name} `, badge("failed", "out of contact")),
    el("p", {}, `It has been silent for ${duration(lostFor)}. ${count(jobs, "job")} may still be `
      + `running there, and the first lease ends in ${duration(left)}.`));
}

function machine({ name, set_aside: setAside, resources, slots }) {
  const shown = Object.entries(resources).filter(([each, { total }]) => total && each !== "Swap");
  const gauges = shown.map(([each, { used, total }]) => {
    const amount = AMOUNTS[each] ?? number, title = each === "Cpus" ? "Cores" : each;
    return gauge(used, total, `${title}: ${amount(used)} of ${amount(total)}`);
  });
  return el("section", { class: "card machine", "data-key": name },
    el("h2", {}, `${name} `, setAside && badge("failed", "set aside")),
    setAside && el("p", {}, prose(`${setAside}. Once that is mended, run \`kuntur reconfig\`.`)),
    el("div", { class: "gauges" }, gauges),
    table(["Slot", "State", "Job", "User", "#Cores", "#Memory", "Reason"],
      slots.map((each) => slot(each, setAside))));
}

function usualReason({ state, job, cpus, is_partitionable: isShared }, setAside) {
  if (job) return "It has a job.";
  if (state !== "Unclaimed") return "";
  if (setAside) return "It gets no jobs while its machine is set aside.";
  return isShared && !cpus ? "Jobs have taken all its cores." : "It is ready for a job.";
}

function slot(each, setAside) {
  const isUsual = ["Unclaimed", "Claimed"].includes(each.state);
  const free = each.is_partitionable ? " free" : "";
  return {
    key: each.name,
    cells: [each.name.split("@")[0],
      badge(isUsual ? KINDS[each.activity] ?? "idle" : "held", `${each.state}/${each.activity}`),
      each.job && jobLink(each.job), shortName(each.user),
      number(each.cpus) + free, size(each.memory) + free,
      prose(each.reason || usualReason(each, setAside))],
  };
}
