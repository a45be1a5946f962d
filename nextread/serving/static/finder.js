// Finds stories as an editor types, and remembers their headlines.

import { ask, send } from "./ask.js";
import { dated, h, show } from "./dom.js";
import { HELD_BACK, titleOf, trouble } from "./words.js";

const PAUSE_MS = 200, ARTICLES_A_REQUEST = 20;
const known = new Map(); // stories by the id or link that a rule may name them by
let site = "", pickers = 0;

export function findOn(name) {
  if (name !== site) known.clear();
  site = name;
}

export const remember = (story, name = story.article) => known.set(name, story);
export const recall = (name) => known.get(name);
export const title = (name) => (known.has(name) ? titleOf(known.get(name)) : name);

export async function learn(names) {
  const unknown = [...new Set(names)].filter((name) => name && !known.get(name)?.known);
  while (unknown.length) {
    const some = unknown.splice(0, ARTICLES_A_REQUEST), articles = some.map((name) => name.replaceAll(",", "\\,")).join(" ,");
    const { stories } = await send("GET", "v1/stories", { site, articles });
    stories.forEach((story, at) => remember(story, some[at]));
  }
}

// Resolves to null if a later search for the same panel has overtaken it.
export async function search(q, panel) {
  const found = await ask("v1/stories", { site, q }, panel);
  found?.stories.forEach((story) => remember(story));
  return found;
}

export function summary(story) {
  const { category, published } = story.record;
  const facts = story.known ? [category, published && dated(published)].filter(Boolean).join(" · ") : "Not known on this site";
  const badge = story.held_back && [h("span", { class: "badge bad" }, HELD_BACK[story.held_back]?.[0] ?? "Not listed"), " "];
  return [h("span", { class: "title", dir: "auto" }, titleOf(story)), h("small", {}, badge, facts)];
}

// Returns a function that calls off the act that is due.
export function whenTypingPauses(target, act) {
  let timer;
  target.addEventListener("input", () => {
    clearTimeout(timer);
    timer = setTimeout(act, PAUSE_MS);
  });
  return () => clearTimeout(timer);
}

// Makes `input` a combo box of stories. It fires "pick" when its `article` changes by the editor's hand.
export function picker(input) {
  const id = `picker-${++pickers}`, options = h("ul", { id, role: "listbox", "aria-label": "Stories", tabindex: -1, hidden: "" });
  const attributes = { role: "combobox", "aria-controls": id, "aria-autocomplete": "list", "aria-expanded": false, autocomplete: "off", autocapitalize: "off" };
  for (const [name, value] of Object.entries(attributes)) input.setAttribute(name, value);
  input.closest(".picker").append(options);
  let article = "", stories = [], active = 0, isTyping = false;

  function set(chosen) {
    article = chosen;
    isTyping = false;
    input.value = chosen && title(chosen);
    input.setCustomValidity("");
    expand(false);
  }

  function pick(chosen) {
    set(chosen);
    input.dispatchEvent(new Event("pick", { bubbles: true }));
  }

  function expand(isOpen) {
    options.hidden = !isOpen;
    input.setAttribute("aria-expanded", isOpen);
    if (isOpen && stories.length) input.setAttribute("aria-activedescendant", `${id}-${active}`);
    else input.removeAttribute("aria-activedescendant");
  }

  function draw(ifNone) {
    const option = (story, at) => h("li", { id: `${id}-${at}`, class: "row", role: "option", "aria-selected": at === active, "data-at": at }, summary(story));
    show(options, stories.length ? stories.map(option) : h("li", { class: "row note" }, ifNone));
    expand(true);
    options.children[active].scrollIntoView({ block: "nearest" });
  }

  async function offer() {
    const typed = input.value;
    const found = await search(isTyping ? typed : "", id).catch((error) => ({ stories: [], trouble: trouble(error) }));
    if (!found || document.activeElement !== input || input.value !== typed) return;
    stories = found.stories;
    active = 0;
    draw(found.trouble ?? "No headline has these words.");
  }

  whenTypingPauses(input, () => isTyping && offer());
  input.addEventListener("input", () => {
    if (!input.value) return pick("");
    isTyping = true;
    expand(false); // or Enter could choose a story that was found for other words
    input.setCustomValidity("Choose one of the stories that are offered.");
  });
  input.addEventListener("focus", () => input.select());
  input.addEventListener("click", offer);
  input.addEventListener("blur", () => (isTyping ? pick("") : expand(false))); // a rule must not go to the story that was typed over
  input.addEventListener("keydown", (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (!step && event.key !== "Enter" && (event.key !== "Escape" || options.hidden)) return;
    event.preventDefault();
    if (options.hidden) offer();
    else if (event.key === "Escape") set(article);
    else if (!stories.length) return;
    else if (!step) pick(stories[active].article);
    else {
      active = (active + step + stories.length) % stories.length;
      draw();
    }
  });
  options.addEventListener("mousedown", (event) => event.preventDefault()); // the input keeps the focus
  options.addEventListener("click", (event) => {
    const option = event.target.closest("[data-at]");
    if (option) pick(stories[option.dataset.at].article);
  });
  return { set, get article() { return article; } };
}
