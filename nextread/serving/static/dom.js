// Builds and updates the page. Every string becomes a text node or an attribute's value, never markup.

const SVG = new Set(["svg", "g", "line", "path", "rect", "circle", "text"]);

export const $ = (id) => document.getElementById(id);

export function h(tag, attributes, ...children) {
  const node = SVG.has(tag) ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...present(children));
  return node;
}

// Changes `target`'s children in place, so that an update keeps focus and loses no click.
export function show(target, ...children) {
  const focused = target.contains(document.activeElement) && document.activeElement, article = focused?.dataset?.article;
  patch(target, h("div", {}, children));
  if (!article || (focused.isConnected && focused.dataset.article === article)) return;
  // The rows have changed places. The focus goes with its story, or else to the list, but never to another story.
  const moved = [...target.querySelectorAll("[data-article]")].find((row) => row.dataset.article === article);
  (moved ?? target).focus({ preventScroll: true });
}

function present(children) {
  return children.flat(Infinity).filter((child) => child !== null && child !== undefined && child !== false);
}

function patch(parent, model) {
  const wanted = [...model.childNodes];
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
  wanted.forEach((node, place) => {
    const old = parent.childNodes[place];
    if (!old) parent.append(node);
    else if (old.nodeName !== node.nodeName) old.replaceWith(node);
    else if (old.nodeType === Node.TEXT_NODE) old.data === node.data || (old.data = node.data);
    else {
      for (const { name } of [...old.attributes]) node.hasAttribute(name) || old.removeAttribute(name);
      for (const { name, value } of node.attributes) old.getAttribute(name) === value || old.setAttribute(name, value);
      patch(old, node);
    }
  });
}

export const options = (names, none) => [none && h("option", { value: "" }, none), names.map((name) => h("option", { value: name }, name))];

// A term of a `.figures` list, with its value and a note.
export const figure = (name, value, note) => h("div", {}, h("dt", {}, name), h("dd", {}, value, h("small", {}, note)));

export function onSubmit(id, act) {
  $(id).addEventListener("submit", (event) => { event.preventDefault(); act(); });
}

export const count = (value) => Math.round(value).toLocaleString("en");
export const compact = (value) => value.toLocaleString("en", { notation: "compact" });
export const percent = (share, digits = 1) => `${(100 * share).toFixed(digits)}%`;
export const percentTick = (share) => `${+(100 * share).toFixed(1)}%`;
export const clock = (ms, seconds = false) => new Date(ms).toLocaleTimeString("en-GB", { timeStyle: seconds ? "medium" : "short" });
export const dated = (ms) => new Date(ms).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "short" });
export const day = (ms) => new Date(ms).toLocaleDateString("en-GB", { day: "numeric", month: "short", timeZone: "UTC" });
export const sum = (values) => values.reduce((total, value) => total + value, 0);

export function span(ms) {
  const units = [["year", 31_557_600], ["day", 86_400], ["hour", 3_600], ["minute", 60], ["second", 1]];
  const [unit, seconds] = units.find(([, seconds]) => ms >= 2_000 * seconds) ?? units.at(-1);
  return Math.round(ms / 1_000 / seconds).toLocaleString("en", { style: "unit", unit, unitDisplay: "long" });
}
