// Hold, release and remove.

import { post } from "./api.js";
import { el, show } from "./dom.js";
import { prose } from "./parts.js";
import { count } from "./words.js";

const DONE = { hold: "Held", release: "Released", remove: "Removed" };
const HOLDABLE = ["idle", "starting", "running", "suspended"];
const NEWS_SECONDS = 8;
let newsTimer;

// `states` are those that the jobs are in, and `what` names them, as in "job 12.3".
// With a `constraint`, those that have changed since they were listed are left alone.
export function actions(ids, states, what, constraint = null) {
  const button = (verb, kind) => el("button", {
    type: "button", class: kind, "aria-label": `${verb} ${what}`, "data-key": kind,
    onclick: () => act(verb.toLowerCase(), ids, what, constraint),
  }, verb);
  return el("span", { class: "actions" },
    states.some((state) => HOLDABLE.includes(state)) && button("Hold"),
    states.includes("held") && button("Release"),
    button("Remove", "danger"));
}

async function act(action, jobs, what, constraint) {
  if (action === "remove" && !(await confirmed(what))) return;
  try {
    const { changed } = await post("jobs/act", { action, jobs, constraint });
    tell(changed ? `${DONE[action]} ${count(changed, "job")}.` : `There was no job to ${action}.`);
  } catch (refusal) {
    tell(`${refusal.message}. ${refusal.remedy ?? ""}`);
  }
  dispatchEvent(new Event("changed"));
}

function tell(text) {
  const news = document.getElementById("news");
  show(news, prose(text));
  clearTimeout(newsTimer);
  newsTimer = setTimeout(() => show(news), 1000 * NEWS_SECONDS);
}

function confirmed(what) {
  const dialog = document.querySelector("dialog");
  const button = (text, kind, answer) =>
    el("button", { class: kind, onclick: () => dialog.close(answer) }, text);
  show(dialog, el("h2", { id: "question" }, `Remove ${what}?`),
    el("p", {}, "What is running is stopped. This cannot be undone."),
    el("div", { class: "actions" }, button("Keep", false, ""), button("Remove", "danger", "yes")));
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => resolve(dialog.returnValue === "yes");
  });
}
