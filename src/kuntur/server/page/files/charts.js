// Plots and bars. They stretch to their box, so their labels are ordinary text beside them.

import { el } from "./dom.js";
import { duration, moment, number } from "./words.js";

const STATES = ["succeeded", "failed", "removed", "futile", "running", "starting", "suspended",
  "held", "idle", "waiting"];
const NAMES = { futile: "cannot run", transfer: "starting or transferring" };
const STRETCHED = { viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img" };

const canvas = (kind, label, ...shapes) =>
  el("svg", { ...STRETCHED, class: kind, "aria-label": label }, shapes);

const block = (kind, x, width, title) =>
  el("rect", { class: kind, x, width, height: 100 }, el("title", {}, title));

const swatch = (kind, text) => el("span", { class: `swatch ${kind}` }, text);

const axis = (from, to) => el("div", { class: "axis" }, el("span", {}, from), el("span", {}, to));

export function plot(title, kind, levels, field, limitField) {
  const [first, last] = [levels[0], levels.at(-1)];
  const top = Math.max(1, ...levels.map((each) => Math.max(each[field], each[limitField] ?? 0)));
  const points = levels.length > 1 ? levels : [{ ...first, when: first.when - 1 }, first];
  const x = (when) => (100 * (when - points[0].when)) / (last.when - points[0].when);
  const line = (name) =>
    "M" + points.map((each) => `${x(each.when)},${100 - (98 * each[name]) / top}`).join("L");
  return el("figure", { class: `card plot ${kind}` },
    el("figcaption", {}, title, el("strong", {}, number(last[field]),
      limitField && el("small", {}, ` of ${number(last[limitField])}`))),
    axis("", `top: ${number(top)}`),
    canvas("curve", `${title} since ${moment(first.when)}, ${number(top)} at most`,
      el("path", { class: "area", d: `${line(field)}V100H0Z` }),
      limitField && el("path", { class: "limit", d: line(limitField) }),
      el("path", { class: "line", d: line(field) })),
    axis(moment(first.when), "now"));
}

export function progress(counts) {
  const states = STATES.filter((state) => counts[state]);
  const total = states.reduce((sum, state) => sum + counts[state], 0);
  const label = (state) => `${number(counts[state])} ${NAMES[state] ?? state}`;
  let before = 0;
  const blocks = states.map((state) => {
    const x = (100 * before) / total;
    before += counts[state];
    return block(state, x, (100 * counts[state]) / total, label(state));
  });
  return el("div", { class: "progress" },
    canvas("bar", states.map(label).join(", "), blocks),
    el("div", { class: "legend" }, states.map((state) => swatch(state, label(state)))));
}

// `mark` is drawn as a tick, for what is asked for or due.
export function gauge(value, whole, label, kind = "cores", mark = null) {
  const scaled = (amount) => Math.min((100 * amount) / (whole || 1), 100);
  return el("div", { class: "progress" },
    canvas("bar", label, block(kind, 0, scaled(value), label),
      mark != null && el("line", { x1: scaled(mark), x2: scaled(mark), y1: 0, y2: 100 })),
    el("div", { class: "legend" }, label));
}

export function timeline(lanes, titleOf) {
  const all = lanes.flatMap((lane) => lane.stretches);
  const start = Math.min(...all.map((each) => each.start));
  const end = Math.max(...all.map((each) => each.end));
  const scaled = (seconds) => (99.5 * seconds) / (end - start);
  const label = (doing, seconds) => `${NAMES[doing] ?? doing} ${duration(seconds)}`;
  const rows = lanes.map((lane) => {
    const sums = new Map();
    const blocks = lane.stretches.map(({ doing, start: from, end: to }) => {
      sums.set(doing, (sums.get(doing) ?? 0) + to - from);
      const width = Math.max(scaled(to - from), 0.5);
      return block(doing, scaled(from - start), width, label(doing, to - from));
    });
    return el("div", { class: "lane" }, el("div", {}, titleOf(lane)),
      el("div", { class: "progress" },
        canvas("bar", [...sums].map((sum) => label(...sum)).join(", "), blocks),
        el("div", { class: "legend" }, [...sums].map((sum) => swatch(sum[0], label(...sum))))));
  });
  return el("div", { class: "lanes" }, rows,
    el("div", { class: "lane" }, el("div"), axis(moment(start), moment(end))));
}
