// The dialog in which an editor makes a rule, and sees a list without and with it.

import { newest, send } from "./ask.js";
import { submitted } from "./dialogs.js";
import { $, dated, h, show } from "./dom.js";
import { learn, picker, recall, title, whenTypingPauses } from "./finder.js";
import { areSame, compared } from "./ranked.js";
import { HELD_BACK, MEANINGS, ruleInWords, trouble } from "./words.js";

const form = $("ruling").querySelector("form"), fields = form.elements;
const target = selector($("target")), under = selector($("under")), page = picker($("preview-page"));
let outline, placement, hasChosenEnd;

// A field that is out of sight must not stop the form either.
function offer(field, isOffered) {
  field.disabled = (field.closest(".picker") ?? field.closest("label")).hidden = !isOffered;
}

// Some stories: one, or those of a category, or those with a tag.
function selector(group) {
  const kind = group.querySelector("select"), input = (name) => group.querySelector(`[data-kind=${name}] input`);
  const story = picker(input("article"));
  return {
    set(name, { article = "", record = {} } = {}) {
      kind.value = name;
      story.set(article);
      input("category").value = record.category ?? "";
      input("tag").value = record.tags?.[0] ?? "";
    },
    arrange: () => ["article", "category", "tag"].forEach((name) => offer(input(name), name === kind.value)),
    // Undefined if none is wanted, and null while it is not filled in.
    get value() {
      if (!kind.value) return undefined;
      const name = kind.value === "article" ? story.article : input(kind.value).value.trim();
      return name ? { [kind.value]: name } : null;
    },
  };
}

// Null while a part is missing.
function draft() {
  const action = fields.act.value, lasts = fields.lasts.value;
  if (!target.value || under.value === null) return null;
  return {
    site: outline.site, action, ...target.value, under: under.value,
    placement: fields.placement.value || undefined,
    position: action === "pin" ? Number(fields.position.value) || 1 : undefined,
    factor: action === "boost" ? Number(fields.factor.value) : undefined,
    for: lasts && lasts !== "until" ? lasts : undefined,
    until: (lasts === "until" && new Date(fields.until.value).getTime()) || undefined,
  };
}

// One of the latest stories that the selector takes in, if any.
function example({ article, category, tag }) {
  if (article) return article;
  const wanted = (category ?? tag).toLowerCase();
  return Object.entries(category ? outline.categories : outline.tags).find(([name]) => name.toLowerCase() === wanted)?.[1];
}

function arrange() {
  const action = fields.act.value;
  if (!hasChosenEnd) fields.lasts.value = action === "block" ? "" : "24h"; // a block should not lapse unnoticed
  target.arrange();
  under.arrange();
  offer(fields.position, action === "pin");
  offer(fields.factor, action === "boost");
  offer(fields.until, fields.lasts.value === "until");
  show($("meaning"), MEANINGS[action]);
  const rule = draft(), chosenEnd = fields.lasts.selectedOptions[0].text.toLowerCase();
  const end = fields.lasts.value ? `It ends ${rule?.until ? dated(rule.until) : chosenEnd}.` : "No end is set.";
  show($("ruling-words"), rule && [ruleInWords(rule, title), `. ${end}`]);
}

function warnings(rule) {
  const unheard = [rule, rule.under].filter((each) => each && !example(each));
  const heldBack = ["pin", "boost"].includes(rule.action) && HELD_BACK[recall(rule.article)?.held_back];
  return [
    unheard.map(({ category, tag }) => `None of the latest stories has the ${category ? "category" : "tag"} “${category ?? tag}”. Check its spelling. `),
    heldBack ? `No rule can list this story for now. ${heldBack[1]} ` : "",
  ].flat().join("");
}

async function preview() {
  const rule = draft(), placed = rule?.placement ?? placement;
  const request = { article: page.article, placement: placed, ...(!placed && { n: outline.block_length }) };
  $("preview").classList.add("stale");
  try {
    const lists = await newest("preview", rule ? send("POST", "v1/rules/preview", {}, { rule, request }) : Promise.resolve({}));
    if (!lists) return;
    $("preview").classList.remove("stale");
    show($("preview"), rule && compared(lists.before.items, lists.after.items, ["Before", "After"]));
    if (!rule) return show($("preview-note"), "Say which stories the rule is for, and the list shows here.");
    const effect = areSame(lists.before.items, lists.after.items) ? "This list stays as it is. Others may change." : "Nothing changes until you apply the rule.";
    show($("preview-note"), h("b", { class: "warn" }, warnings(rule)), placed && `In ${placed}. `, effect);
  } catch (error) {
    show($("preview"));
    show($("preview-note"), h("span", { class: "bad" }, trouble(error)));
  }
}

// The preview moves to a page on which the rule holds.
async function followUnder() {
  const article = under.value && example(under.value);
  if (!article) return;
  await learn([article]).catch(() => {}); // the preview reports an outage
  page.set(article);
}

async function changed({ target: field }) {
  hasChosenEnd ||= field === fields.lasts;
  arrange();
  if ($("under").contains(field)) await followUnder();
  preview();
}

// Resolves to the rule that was made, or to null. `list` is the one to preview, and `story` is optional.
export function makeRule(site, action, story, list) {
  outline = site;
  placement = list.placement;
  hasChosenEnd = false;
  form.reset();
  for (const names of ["categories", "tags"]) show($(names), Object.keys(outline[names]).sort().map((value) => h("option", { value })));
  fields.act.value = action;
  target.set(story ? "article" : "category", story);
  under.set("");
  page.set(list.page);
  show($("preview"));
  arrange();
  preview();
  const made = submitted($("ruling"), (by) => send("POST", "v1/rules", {}, { ...draft(), by, note: fields.note.value.trim() }));
  form.querySelector("[name=act]:checked").focus();
  return made;
}

form.addEventListener("pick", changed);
form.addEventListener("change", (event) => event.target.matches("select, [type=radio]") && changed(event));
for (const field of form.querySelectorAll("[list], [type=number], [type=datetime-local]")) whenTypingPauses(field, () => changed({ target: field }));
