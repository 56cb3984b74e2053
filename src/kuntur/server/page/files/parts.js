// What several views are made of.

import { queryString } from "./api.js";
import { el } from "./dom.js";

export const NO_MACHINE =
  "No machine is connected. `kuntur token join` or `kuntur pilots add` gets one.";

export function address(view, query = {}) {
  return `#/${view}${queryString(query) && "?"}${queryString(query)}`;
}

export const link = (text, view, query) => el("a", { href: address(view, query) }, text);

export const jobLink = (id) => link(id, `jobs/${encodeURIComponent(id)}`);

export const badge = (state, text = state) => el("span", { class: `badge ${state}` }, text);

export const dim = (...children) => el("div", { class: "dim" }, children);

// The server marks commands and settings with backticks.
export function prose(text) {
  return text.split(/`([^`]+)`/).map((part, place) => (place % 2 ? el("code", {}, part) : part));
}

export const empty = (words, ...more) => el("p", { class: "empty" }, prose(words), more);

export const heading = (title, ...more) =>
  el("div", { class: "heading" }, el("h1", {}, title), more);

export const section = (title, ...children) =>
  el("section", { class: "card", "data-key": title }, el("h2", {}, title), children);

// A column whose title begins with `#` holds numbers. On a narrow screen each row becomes a card.
export function table(titles, rows) {
  const kind = (title) => title.startsWith("#") && "number";
  const name = (title) => title.replace("#", "");
  const head = (title) => el("th", { class: kind(title), scope: "col" }, name(title));
  const cell = (title, content) =>
    el("td", { class: kind(title), "data-title": name(title) }, content);
  return el("table", {},
    el("thead", {}, el("tr", {}, titles.map(head))),
    el("tbody", {}, rows.map(({ key, cells }) =>
      el("tr", { "data-key": key }, titles.map((title, place) => cell(title, cells[place]))))));
}

export function choices(label, options, chosen, addressOf) {
  return el("nav", { class: "choices", "aria-label": label }, options.map(([value, text]) =>
    el("a", { href: addressOf(value), "aria-current": value === chosen && "true" }, text)));
}

export function filters(view, kept, ...fields) {
  const apply = (event) => {
    event.preventDefault();
    const given = Object.fromEntries(new FormData(event.currentTarget));
    location.hash = address(view, { ...kept, ...given });
  };
  return el("form", { class: "filters", role: "search", onsubmit: apply },
    fields, el("button", {}, "Filter"));
}

export function textField(label, name, value, placeholder) {
  return el("label", { class: "wide" }, label, el("input", {
    type: "search", name, placeholder, "data-value": value ?? "", autocomplete: "off",
    spellcheck: "false",
  }));
}

export function menu(label, name, value, options) {
  const onchange = (event) => event.target.form.requestSubmit();
  return el("label", {}, label, el("select", { name, "data-value": value, onchange },
    options.map(([each, text]) => el("option", { value: each }, text))));
}

export function pager(view, query, next, cursor = "after") {
  return (next || query[cursor]) && el("nav", { class: "choices", "aria-label": "Pages" },
    query[cursor] && link("First page", view, { ...query, [cursor]: null }),
    next && link("Next page", view, { ...query, [cursor]: next }));
}

export function problem(refusal) {
  return el("div", { class: "problem" }, el("strong", {}, prose(refusal.message)),
    refusal.remedy && el("p", {}, prose(refusal.remedy)));
}
