// The end of a job's stdout or stderr: from its machine while it runs, and then from its file.

import { get, post } from "./api.js";
import { el } from "./dom.js";
import { address, choices, empty } from "./parts.js";

const BYTES = 16384, MOST_NODES_OFFERED = 32;
const STREAMS = [["stdout", "stdout"], ["stderr", "stderr"]];
let last = {}; // it stays on the page if the file cannot be read

const isKept = (path) => path && path !== "/dev/null";

const COLOUR = /\x1b\[[\d;]*[mK]/g;
const decoded = (data) => new TextDecoder()
  .decode(Uint8Array.from(atob(data), (letter) => letter.charCodeAt(0))).replace(COLOUR, "");

export async function output(detail, { stream, node = String(detail.nodes[0] ?? 0) }) {
  stream ??= !isKept(detail.output) && isKept(detail.error) ? "stderr" : "stdout";
  const { id, state } = detail.job, key = `${id} ${stream} ${node}`;
  const command = stream === "stdout" ? "output" : "error";
  const path = detail[command].replaceAll("$(Node)", node);
  let note = `Once the job has ended, its ${stream} is in ${path}.`;
  if (!isKept(path)) note = `The submit file names no \`${command}\` file.`;
  else if (["running", "suspended"].includes(state)) note = await readLive(key, id, stream, node);
  else if (detail.job.machine && state !== "starting") {
    note = await readFile(key, detail.job, stream, node, path);
  }

  const hasTail = stream === "stderr" && state !== "running";
  const text = (last.key === key && last.text) || (hasTail && detail.stderr_tail);
  const changed = (change) => address(`jobs/${id}`, { stream, node, ...change });
  const nodes = detail.nodes.slice(0, MOST_NODES_OFFERED)
    .map((each) => [String(each), `node ${each}`]);
  return [
    choices("Stream", STREAMS, stream, (each) => changed({ stream: each })),
    nodes.length > 1 && choices("Node", nodes, node, (each) => changed({ node: each })),
    text && el("div", { class: "output", tabindex: 0, role: "region", "aria-label": stream },
      el("pre", {}, text)),
    empty(note),
  ];
}

async function readLive(key, job, stream, node) {
  try {
    const wanted = { job, stream, node: Number(node), offset: -BYTES, max_bytes: BYTES };
    const { run, data, size, answered } = await post("jobs/output", wanted);
    if (run) last = { key, text: decoded(data) };
    if (!answered) return "Its machine does not answer.";
    return size ? "This is its end, as it is written." : "Nothing is written yet.";
  } catch (refusal) {
    return refusal.message;
  }
}

// Once for each state of the job, since the file may be on a slow mount.
async function readFile(key, { id, state, seconds }, stream, node, path) {
  const version = `${state} ${seconds}`;
  if (last.key !== key) last = { key };
  const kept = last;
  if (kept.version === version) return kept.note;
  try {
    const { data, size } = await get(`jobs/${id}/output`, { stream, node });
    const note = size ? `All of it is in ${path}.` : `${path} is empty.`;
    Object.assign(kept, { version, note, text: decoded(data) });
  } catch (refusal) {
    const note = refusal.status === 403 ? `All of it is in ${path}.` : `${refusal.message}.`;
    Object.assign(kept, { version: refusal.status && version, note });
  }
  return kept.note;
}
