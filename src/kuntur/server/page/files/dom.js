// Build elements, and bring the page up to date without moving the focus or the scroll.
// Strings only ever become text nodes and attribute values, so users' text stays text.

const SVG = new Set(["svg", "rect", "path", "line", "title"]);
const EVENTS = ["onclick", "onsubmit", "onchange"];

export function el(name, attributes = {}, ...children) {
  const node = SVG.has(name)
    ? document.createElementNS("http://www.w3.org/2000/svg", name)
    : document.createElement(name);
  for (const [key, value] of Object.entries(attributes)) {
    if (EVENTS.includes(key)) node[key] = value;
    else if (value !== false && value != null) node.setAttribute(key, value === true ? "" : value);
  }
  node.append(...children.flat(Infinity).filter((child) => child || child === 0));
  if ("value" in node.dataset) node.value = node.dataset.value;
  return node;
}

export function show(parent, ...children) {
  patchChildren(parent, el("div", {}, ...children));
}

function patchChildren(parent, model) {
  const wanted = [...model.childNodes];
  const keys = new Set(wanted.map(keyOf));
  for (const old of [...parent.childNodes]) if (!keys.has(keyOf(old))) old.remove();
  wanted.forEach((fresh, place) => {
    const old = parent.childNodes[place];
    if (old && keyOf(old) === keyOf(fresh)) patch(old, fresh);
    else parent.insertBefore(fresh, old ?? null);
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
}

function keyOf(node) {
  return `${node.nodeName} ${node.dataset?.key ?? ""}`;
}

function patch(old, fresh) {
  if (old.nodeType === Node.TEXT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  const isNewValue = old.dataset.value !== fresh.dataset.value; // or it is being typed in
  for (const { name } of [...old.attributes]) {
    if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  for (const event of EVENTS) old[event] = fresh[event];
  patchChildren(old, fresh);
  if (isNewValue) old.value = fresh.dataset.value ?? "";
}
