import { actions } from "./actions.js";
import { get, mayActFor, post, Refusal } from "./api.js";
import { gauge, progress, timeline } from "./charts.js";
import { el } from "./dom.js";
import { jobTable } from "./jobs.js";
import { output } from "./output.js";
import { badge, dim, empty, heading, jobLink, link, prose, section, table } from "./parts.js";
import { count, duration, moment, number, shortName, size } from "./words.js";

const ENDED_NODES = 20;

export async function job(id, query) {
  if (!/^\d{1,18}(\.\d{1,18})?$/.test(id)) {
    throw new Refusal(404, { cause: `${id} is not a job's id`, remedy: "One looks like 12.3." });
  }
  const detail = await get(`jobs/${id}`);
  const row = detail.job, cluster = row.id.split(".")[0];
  const [[why], written] = await Promise.all([
    post("jobs/why", { jobs: [row.id] }), detail.is_yours && output(detail, query),
  ]);
  const lanes = detail.lanes.filter((lane) => lane.stretches.length);
  return [
    heading([`${why.dag ? "DAG" : "Job"} ${row.id} `, badge(row.state)],
      detail.is_queued && mayActFor(row.user) && actions([row.id], [row.state], `job ${row.id}`)),
    facts(row, detail.batch, why),
    section("Why", el("p", { class: "cause" }, prose(why.cause)),
      why.evidence.length > 0 && el("ul", {}, why.evidence.map(finding)),
      why.advice.length > 0 && [el("h3", {}, "What to do"), why.advice.map(advice)]),
    why.dag && section("Nodes", await nodes(why.dag, cluster)),
    lanes.length > 0 && section("Attempts", timeline(lanes, laneTitle),
      detail.lanes_left_out > 0 && empty(`${count(detail.lanes_left_out, "row")} left out.`)),
    !why.dag && written && [section("Memory", memory(row, lanes)), section("Output", written)],
    why.timeline.length > 0 &&
      section("What happened", table(["Time", "Event"], why.timeline.map(happening))),
  ];
}

function facts(row, batch, why) {
  const known = {
    Batch: link(row.batch || `Cluster ${batch}`, "jobs", { batch }),
    Node: row.node,
    Command: !why.dag && el("code", {}, row.command),
    User: shortName(row.user),
    Submitted: moment(row.submitted),
    "Run time": row.seconds > 0 && duration(row.seconds),
    [["idle", "held"].includes(row.state) ? "Last machine" : "Machine"]: row.machine,
  };
  return el("dl", { class: "facts" }, Object.entries(known).filter(([, value]) => value)
    .map(([name, value]) => el("div", {}, el("dt", {}, name), el("dd", {}, value))));
}

const lines = (list) => list?.length > 0 && el("pre", {}, list.join("\n"));

const finding = ({ text, details, tail }) =>
  el("li", {}, prose(text), details.map((detail) => dim(prose(detail))), lines(tail));

const advice = ({ text, submit_lines: settings, commands }) =>
  [el("p", {}, prose(text)), lines([...settings, ...commands])];

const happening = ({ when, attempt, text }, key) =>
  ({ key, cells: [moment(when), [attempt && `attempt ${attempt}: `, prose(text)]] });

function laneTitle({ attempt, node, machine }) {
  if (attempt == null) return "In the queue";
  return [`Attempt ${attempt}`, node != null && `, node ${node}`, dim(machine)];
}

function memory(row, lanes) {
  const asked = `It asks for ${row.memory == null ? "nothing" : size(row.memory)}.`;
  const measured = lanes.filter((lane) => lane.memory_used != null);
  if (!measured.length) return empty(`${asked} No use has been measured.`);
  const whole = Math.max(...measured.flatMap((lane) => [lane.memory_used, lane.memory_granted]));
  return [el("p", {}, asked), measured.map((lane) => {
    const [used, granted] = [lane.memory_used, lane.memory_granted || null];
    const label = `${size(used)} at its peak` + (granted ? `, of ${size(granted)} granted` : "");
    const kind = granted && used >= 0.95 * granted ? "failed" : "cores";
    return el("div", { class: "lane" }, el("div", {}, laneTitle(lane)),
      gauge(used, whole, label, kind, granted));
  })];
}

async function nodes(dag, batch) {
  const [{ batches: [live] }, { jobs: queued }, { jobs: ended }] = await Promise.all([
    get("batches", { batch }), get("jobs", { batch }),
    get("jobs", { batch, ended: true, limit: ENDED_NODES }),
  ]);
  const { done: succeeded, failed, futile, total } = dag;
  const counts = live?.id === Number(batch) ? live.counts
    : { succeeded, failed, futile, waiting: total - succeeded - failed - futile };
  const nodeJobs = queued.filter((each) => each.node), over = ended.filter((each) => each.node);
  const row = ({ state, nodes: names, count: all, cause, job: id }, key) => ({
    key,
    cells: [badge(state),
      [names.join(", "), all > names.length && ` and ${number(all - names.length)} more`],
      prose(cause), id && jobLink(id)],
  });
  return [
    progress(counts),
    dag.causes.length > 0 && table(["State", "Nodes", "Cause", "Job"], dag.causes.map(row)),
    nodeJobs.length > 0 && [el("h3", {}, "Their jobs"), jobTable(nodeJobs, true)],
    over.length > 0 && [el("h3", {}, "The last to end"), jobTable(over, false)],
  ];
}
