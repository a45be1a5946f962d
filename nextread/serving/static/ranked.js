// A list as readers get it, alone or beside the one that it replaces.

import { h } from "./dom.js";

const placeIn = (items, { article }) => items.findIndex((item) => item.article === article);

// With `opens`, each story is a button. `mark` may give a story a badge.
export function ranked(items, { current, opens, mark = () => null }) {
  if (!items.length) return h("p", { class: "empty" }, "No story can be listed here.");
  return h("ol", { class: "ranked" }, items.map((item, place) => {
    const [words, tone] = mark(item, place) ?? [];
    const own = { class: words === "out" ? "row out" : "row", "aria-current": item.article === current };
    return h("li", {}, h(opens ? "button" : "div", opens ? { ...own, type: "button", "data-article": item.article } : own,
      h("span", { class: "title", dir: "auto" }, item.title ?? item.article),
      words && h("span", { class: `badge ${tone}` }, words),
      item.reason && h("small", {}, item.reason)));
  }));
}

export function compared(before, after, [then, now], options = {}) {
  const gone = (item) => (placeIn(after, item) < 0 ? ["out", "bad"] : null);
  const risen = (item, place) => {
    const was = placeIn(before, item);
    return was < 0 ? ["new", "good"] : was > place ? [`up ${was - place}`, "good"] : null;
  };
  return h("div", { class: "compared" },
    h("div", { class: "before" }, h("h3", {}, then), ranked(before, { ...options, opens: false, mark: gone })),
    h("div", { class: "after" }, h("h3", {}, now), ranked(after, { ...options, mark: risen })));
}

export const areSame = (one, other) => one.length === other.length && one.every((item, place) => item.article === other[place].article);
