import { actions } from "./actions.js";
import { get, mayActFor, session } from "./api.js";
import { progress } from "./charts.js";
import { el } from "./dom.js";
import {
  address, badge, dim, empty, filters, heading, jobLink, link, menu, pager, problem, section,
  table, textField,
} from "./parts.js";
import { duration, moment, number, shortName, size } from "./words.js";

const ENDINGS = ["succeeded", "failed", "removed"];
const STATES = ["idle", "starting", "running", "suspended", "held", ...ENDINGS];
const WHOSE = [["mine", "mine"], ["all", "everyone's"]];
const ROWS = 50, BATCHES = 20, ENDED = 10, SEARCHES_AT_ONCE = 5;

export async function jobs(query) {
  const { text, state, constraint, batch, after } = query;
  const whose = query.whose ?? (session.identity.lists_all ? "all" : "mine");
  const mine = whose === "mine" && !batch;
  const top = [
    heading(batch ? `Batch ${batch}` : "Jobs", batch && link("All batches", "jobs")),
    filters("jobs", { batch },
      textField("Text", "text", text, "name, command, user or reason"),
      textField("ClassAd constraint", "constraint", constraint, "RequestMemory > 1024"),
      menu("State", "state", state ?? "", [["", "any"], ...STATES.map((each) => [each, each])]),
      !batch && menu("Whose", "whose", whose, WHOSE)),
  ];
  const chosen = { text, state, constraint, batch, mine };
  const ofBatches = { text: !batch && text, batch, mine, after: query.batches, limit: BATCHES };
  let batches, queued, ended;
  try {
    [batches, queued, ended] = await Promise.all([
      (batch || !(state || constraint || after)) && get("batches", ofBatches),
      search(chosen, after),
      !after && (!state || ENDINGS.includes(state)) &&
        get("jobs", { ...chosen, ended: true, limit: batch || state ? ROWS : ENDED }),
    ]);
  } catch (refusal) {
    if (refusal.status !== 400) throw refusal;
    return [top, problem(refusal)];
  }
  if (batch) follow(query, batches.batches[0]);
  return [
    top,
    batches?.batches?.length > 0 && section(batch ? "Progress" : "Batches",
      batchTable(batches.batches), pager("jobs", query, batches.next, "batches")),
    section("In the queue",
      queued.jobs.length ? jobTable(queued.jobs, true) : !queued.next && nothing(query, mine),
      queued.next && queued.jobs.length < ROWS &&
        empty(`The search got as far as job ${queued.next}. The next page goes on from there.`),
      pager("jobs", query, queued.next)),
    ended && (ended.jobs.length > 0 || ended.is_cut) && section("Ended lately",
      ended.jobs.length > 0 && jobTable(ended.jobs, false),
      ended.is_cut && empty(`Only the last ${number(ended.examined)} jobs to end were searched. `
        + "`kuntur history` searches them all.")),
  ];
}

// A cluster stops naming its batch when it leaves the queue, but the batch's own id lasts.
function follow(query, found) {
  if (found && String(found.id) !== query.batch) {
    location.replace(address("jobs", { ...query, batch: found.id }));
  }
}

function nothing({ text, state, constraint, batch, after }, mine) {
  if (text || state || constraint || after) return empty("No queued job matches.");
  if (batch) return empty("This batch has no jobs in the queue.");
  const fact = mine ? "You have no jobs in the queue" : "The queue is empty";
  return empty(`${fact}. \`kuntur submit FILE\` queues some.`);
}

async function search(chosen, after) {
  const found = { jobs: [], next: after };
  for (let turn = 0; turn < SEARCHES_AT_ONCE; turn++) {
    const limit = ROWS - found.jobs.length;
    const page = await get("jobs", { ...chosen, after: found.next, limit });
    found.jobs.push(...page.jobs);
    found.next = page.next;
    if (!page.next || found.jobs.length === ROWS) break;
  }
  return found;
}

function batchTable(batches) {
  const name = ({ id, name: given, runner, cluster_count: clusters }) => runner
    ? [link(given, `jobs/${id}.0`), dim(`DAG ${id} `, runner !== "running" && badge(runner))]
    : [link(given || `Cluster ${id}`, "jobs", { batch: id }),
      dim(`cluster ${id}`, clusters > 1 && ` and ${number(clusters - 1)} more`)];
  return table(["Batch", "User", "Submitted", "Progress", ""], batches.map((batch) => ({
    key: batch.id,
    cells: [name(batch), shortName(batch.user), moment(batch.submitted), progress(batch.counts),
      mayActFor(batch.user) && batch.cluster_count > 0 &&
        batch.clusters.length === batch.cluster_count &&
        actions(batch.clusters.map(String), [batch.runner, ...Object.keys(batch.counts)],
          `batch ${batch.id}`)],
  })));
}

export function jobTable(rows, areQueued) {
  const titles = ["Job", "State", "Command", "User", "#Time", "#Memory"];
  const place = ({ state, machine }) =>
    machine && (state === "idle" ? `last on ${machine}` : machine);
  const beneath = (job) => job.hold_reason || [job.batch, place(job)].filter(Boolean).join(" · ");
  return table(areQueued ? [...titles, ""] : titles, rows.map((job) => ({
    key: job.id,
    cells: [
      jobLink(job.id), badge(job.state),
      [el("div", { class: "command" }, job.node && `${job.node}: `, job.command),
        el("div", { class: "dim command" }, beneath(job))],
      shortName(job.user), job.seconds > 0 && duration(job.seconds),
      [job.memory_used, job.memory].filter((each) => each != null).map(size).join(" of "),
      mayActFor(job.user) && actions([job.id], [job.state], `job ${job.id}`),
    ],
  })));
}
