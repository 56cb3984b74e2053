// The end of a job's stdout or stderr, while it runs.

import { post } from "./api.js";
import { el } from "./dom.js";
import { address, choices, empty } from "./parts.js";

const BYTES = 16384, MOST_NODES_OFFERED = 32;
const STREAMS = [["stdout", "stdout"], ["stderr", "stderr"]];
let last = {}; // it stays on the page when the job ends

const isKept = (path) => path && path !== "/dev/null";

export async function output(detail, { stream, node = "0" }) {
  stream ??= !isKept(detail.output) && isKept(detail.error) ? "stderr" : "stdout";
  const { id, state } = detail.job, key = `${id} ${stream} ${node}`;
  const command = stream === "stdout" ? "output" : "error", path = detail[command];
  let note = `Once the job has ended, its ${stream} is in ${path}.`;
  if (!isKept(path)) note = `The submit file names no \`${command}\` file.`;
  else if (["running", "suspended"].includes(state)) note = await read(key, id, stream, node);
  else if (!detail.is_queued) note = `All of it is in ${path}.`;

  const hasTail = stream === "stderr" && state !== "running";
  const text = (hasTail && detail.stderr_tail) || (last.key === key && last.text);
  const changed = (change) => address(`jobs/${id}`, { stream, node, ...change });
  const nodes = Array.from({ length: Math.min(detail.nodes, MOST_NODES_OFFERED) },
    (_, each) => [String(each), `node ${each}`]);
  return [
    choices("Stream", STREAMS, stream, (each) => changed({ stream: each })),
    nodes.length > 1 && choices("Node", nodes, node, (each) => changed({ node: each })),
    text && el("div", { class: "output", tabindex: 0, role: "region", "aria-label": stream },
      el("pre", {}, text)),
    empty(note),
  ];
}

async function read(key, job, stream, node) {
  try {
    const wanted = { job, stream, node: Number(node), offset: -BYTES, max_bytes: BYTES };
    const { run, data, size, answered } = await post("jobs/output", wanted);
    const bytes = Uint8Array.from(atob(data), (letter) => letter.charCodeAt(0));
    if (run) last = { key, text: new TextDecoder().decode(bytes) };
    if (!answered) return "Its machine does not answer.";
    return size ? "This is its end, as it is written." : "Nothing is written yet.";
  } catch (refusal) {
    return refusal.message;
  }
}
