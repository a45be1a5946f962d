// The editors' desk: keeps the chosen story, a list and the rules up to date, and makes the changes that are asked for.

import { ask, send } from "./ask.js";
import { confirmed } from "./dialogs.js";
import { $, count, h, onSubmit, options, show } from "./dom.js";
import { findOn, learn, picker, recall, remember, search, summary, title, whenTypingPauses } from "./finder.js";
import { askForToken, lock, showSites, start, state } from "./frame.js";
import { compared, ranked } from "./ranked.js";
import { rateInWords } from "./rates.js";
import { makeRule } from "./ruling.js";
import { showStory } from "./story.js";
import { quoted, ruleHistory, ruleInWords, titleOf, trouble, whyInWords } from "./words.js";

const EVERY_MS = 5_000, NOTICE_MS = 5_000, COMPARED_MS = 30_000, RULES_A_PAGE = 20;
const CONFIRM_TRIES = 25, CONFIRM_EVERY_MS = 200;
const main = document.querySelector("main"), page = picker($("page")), address = new URLSearchParams(location.search);

let site = address.get("site") ?? "", article = address.get("story") ?? "";
let outline, story, found, rules = [], items = [];
let before = null, changedMs = 0; // the list as it was before the editor's last change, and when that was
let rulesShown = RULES_A_PAGE, showsAllSpots = false, timer, noticeTimer;

const articlesIn = (rule) => [rule?.article, rule?.under?.article];

async function refresh() {
  try {
    if (!document.hidden || !outline) await showAll();
  } catch (error) {
    if (error.status === 401) {
      const wrong = sessionStorage.getItem("token") ? "That is not the token. " : "";
      return lock("The desk needs the editors' token", `${wrong}Whoever runs nextread for you has it (http.editor_token).`);
    }
    main.classList.add("stale");
    state(error.status === 503 ? "Busy" : "No answer", "bad");
    if (!error.status) console.error(error);
  }
  clearTimeout(timer);
  timer = setTimeout(refresh, EVERY_MS);
}

async function showAll() {
  const fresh = await ask("v1/desk", { site });
  if (!fresh) return;
  showOutline(fresh);
  const isInUse = $("words").value || (found?.stories.length && $("finder").matches(":hover, :focus-within"));
  await Promise.all([isInUse || find(), loadStory(), loadList(), loadRules()]);
  main.classList.remove("stale");
  state(...(outline.may_write ? ["Live", "good"] : ["Read only", "warn"]));
}

function showOutline(fresh) {
  outline = fresh;
  if (outline.sites.length) site = outline.site;
  findOn(outline.site);
  document.title = `Desk · ${outline.site} · nextread`;
  main.hidden = false;
  if (outline.may_write) $("unlock").hidden = true;
  else askForToken("You can look, but not change anything", "Changes need the editors' token (http.editor_token).");
  for (const button of main.querySelectorAll("#actions button, #new-rule")) button.disabled = !outline.may_write;
  showSites(outline.sites, outline.site, site);
  $("site").hidden = outline.sites.length < 2;
  show($("placement"), options(outline.placements, "The usual list"));
  show($("ruling").querySelector("[name=placement]"), options(outline.placements, "Every placement"));
  for (const field of document.querySelectorAll(".placed")) field.hidden = !outline.placements.length;
}

async function find() {
  const words = $("words").value.trim();
  if (words) show($("found-note"), "Searching…");
  try {
    const fresh = await search(words, "found");
    if (!fresh) return null;
    found = fresh;
    show($("found-note"), foundInWords(words, found));
  } catch (error) {
    found = { stories: [] };
    show($("found-note"), h("span", { class: "bad" }, trouble(error)));
  }
  showFound();
  return found;
}

function foundInWords(words, { stories: { length }, more }) {
  if (!words) return length ? "Most read now, and the latest" : "No stories yet.";
  if (!length) return "No headline has these words. Try fewer, or paste the story's link.";
  return more ? `The newest ${length} that match. Add a word to narrow them down.` : `${length} ${length > 1 ? "stories" : "story"}`;
}

function showFound() {
  show($("found"), found?.stories.map((each) => h("li", {},
    h("button", { type: "button", class: "row", "data-article": each.article, "aria-current": each.article === article }, summary(recall(each.article) ?? each)))));
}

async function loadStory() {
  const asked = article, fresh = article && (await ask("v1/story", { site: outline.site, article }));
  if (!fresh) return;
  remember(fresh);
  remember(fresh, asked);
  await learn(fresh.rules.flatMap(articlesIn));
  if (asked !== article) return;
  story = fresh;
  showStory(story, showsAllSpots);
  showFound();
  if (!$("story").inert) return;
  $("story").inert = false;
  turnTo($("headline"));
}

function open(chosen) {
  article = chosen;
  showsAllSpots = false;
  before = null;
  history.replaceState(null, "", `?${new URLSearchParams({ site: outline.site, story: article })}`);
  $("story").inert = true; // its buttons are still those of the last story
  return Promise.all([loadStory(), loadList()]).catch(refresh);
}

function turnTo(heading) {
  heading.focus({ preventScroll: true });
  heading.closest(".card").scrollIntoView({ block: "nearest" });
}

function listQuery({ page: article, placement }) {
  return { site: outline.site, article, placement, ...(!placement && { n: outline.block_length }) };
}

const chosenList = () => ({ page: page.article, placement: $("placement").value });

async function loadList() {
  const query = listQuery(chosenList()), candidate = article;
  const [list, why] = await Promise.all([
    ask("v1/recommendations", { ...query, explain: true }),
    candidate && ask("v1/why", { ...query, candidate }),
  ]);
  await learn([candidate, ...articlesIn(why?.rule)]);
  if (!list || why === null || candidate !== article) return;
  items = list.items;
  const look = { current: recall(article)?.article, opens: true };
  if (Date.now() - changedMs > COMPARED_MS) before = null; // by now readers have moved it more than the editor has
  show($("list"), !before ? ranked(items, look) : [
    compared(before, items, ["Before your change", "Now"], look),
    h("p", { class: "note" }, "A list also moves by itself, as readers read."),
  ]);
  show($("why"), why && [
    h("h3", {}, why.reason === "listed" ? [quoted(title(article)), " is listed here"] : ["Why is ", quoted(title(article)), " not listed here?"]),
    h("p", {}, whyInWords(why, items.length)),
    why.rule && h("p", {}, ruleInWords(why.rule, title), ". ", h("small", {}, ruleHistory(why.rule))),
  ]);
}

function chooseList({ page: chosen, placement }) {
  before = null;
  page.set(chosen);
  $("placement").value = placement;
  return loadList().catch(refresh);
}

async function loadRules() {
  const isLive = $("which-rules").value === "live";
  const answer = await ask("v1/rules", { site: outline.site, all: !isLive });
  if (!answer) return;
  rules = answer.rules.filter((rule) => rule.live === isLive);
  const some = rules.slice(0, rulesShown);
  await learn(some.flatMap(articlesIn));
  show($("rules-note"), some.length > 0 && "With how often readers saw a list that the rule had changed, and how often they clicked in it.");
  show($("rules"), some.length ? some.map(ruleRow) : h("li", { class: "empty" }, isLive ? "No rule is in force. Readers' habits decide every list." : "No rule has ended yet."));
  $("more-rules").hidden = some.length === rules.length;
  show($("more-rules"), `Show more (${count(rules.length - some.length)} to go)`);
}

function ruleRow(rule) {
  const figure = (value, name) => h("div", { class: "figure" }, h("b", {}, value), h("small", {}, name));
  return h("li", {},
    h("div", {},
      h("p", { class: "sentence", id: `rule-${rule.id}` }, ruleInWords(rule, title)),
      h("small", {}, ruleHistory(rule)), rule.note && h("small", { dir: "auto" }, h("i", {}, rule.note))),
    figure(count(rule.blocks), "lists changed"),
    figure(rateInWords(rule.clicks, rule.blocks), `${count(rule.clicks)} ${rule.clicks === 1 ? "click" : "clicks"}`),
    rule.live && outline.may_write && h("button", { type: "button", class: "quiet", "data-rule": rule.id, "aria-describedby": `rule-${rule.id}` }, "End"));
}

// `write` opens a dialog, and resolves to the words for what was done, or to nothing if it was cancelled.
async function change(write) {
  const was = items, words = await write();
  if (!words) return;
  before = was;
  changedMs = Date.now();
  show($("done"), words);
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => show($("done")), NOTICE_MS);
  await refresh();
}

// A list that holds the story shows best what its removal does.
function listWithStory() {
  const [spot] = story.listed;
  if (!spot || items.some((item) => item.article === story.article)) return chosenList();
  return { page: spot.page ?? "", placement: spot.placement ?? "" };
}

async function newRule(action, about) {
  const list = about && ["bury", "block"].includes(action) ? listWithStory() : chosenList();
  await learn([list.page]);
  const rule = await makeRule(outline, action, about, list);
  return rule && "The rule is saved. It holds within seconds.";
}

function endRule(rule) {
  const question = { question: "End this rule?", consequence: h("p", { class: "sentence" }, ruleInWords(rule, title)), answer: "End the rule", needsName: true };
  return confirmed(question, (by) => send("DELETE", `v1/rules/${rule.id}`, { by }).then(() => "The rule has ended."));
}

async function withdraw(about) {
  const { site, ...request } = listQuery(listWithStory());
  const rule = { site, action: "block", article: about.article };
  const lists = await send("POST", "v1/rules/preview", {}, { rule, request }).catch(() => null); // a takedown must not depend on it
  const consequence = [
    h("p", {}, quoted(titleOf(about)), " leaves every list, and stays out until someone restores it. Its own page stays up."),
    lists && about.listed.length > 0 && compared(lists.before.items, lists.after.items, ["Before", "After"]),
  ];
  return confirmed({ question: "Withdraw this story?", consequence, answer: "Withdraw" }, () => setWithdrawn(about, true));
}

function restore(about) {
  const consequence = h("p", {}, quoted(titleOf(about)), " can be listed again. If you did not withdraw it, find out why it was withdrawn first.");
  return confirmed({ question: "Restore this story?", consequence, answer: "Restore" }, () => setWithdrawn(about, false));
}

// The answer to the write says only that it is stored, so ask until it holds.
async function setWithdrawn({ article }, isWithdrawn) {
  const { site } = outline;
  await send("POST", "v1/articles", {}, { site, article, recommendable: !isWithdrawn });
  for (let tries = 0; tries < CONFIRM_TRIES; tries++) {
    const now = await send("GET", "v1/story", { site, article });
    if ((now.held_back === "withdrawn") === isWithdrawn) return isWithdrawn ? "The story is withdrawn." : "The story is restored.";
    await new Promise((resolve) => setTimeout(resolve, CONFIRM_EVERY_MS));
  }
  const message = "The change is stored, but does not hold yet. If that lasts, tell whoever runs nextread.";
  throw Object.assign(new Error(message), { status: 202 });
}

async function clicked({ target }) {
  const { dataset = {}, id } = target.closest("button") ?? {};
  if (dataset.article) return open(dataset.article);
  if (dataset.action) return change(() => newRule(dataset.action, story));
  if (id === "new-rule") return change(() => newRule("block"));
  if (id === "withdraw") return change(() => (story.held_back === "withdrawn" ? restore : withdraw)(story));
  if (id === "all-spots") return showStory(story, (showsAllSpots = !showsAllSpots));
  if (id === "more-rules") {
    rulesShown += RULES_A_PAGE;
    return loadRules();
  }
  if (dataset.rule) {
    await change(() => endRule(rules.find((rule) => rule.id === dataset.rule)));
    if (!main.querySelector(`[data-rule="${dataset.rule}"]`)) turnTo($("rules-heading"));
  } else if ("page" in dataset) {
    const list = { ...dataset };
    await learn([list.page]);
    await chooseList(list);
    turnTo($("lists-heading"));
  }
}

main.addEventListener("click", (event) => clicked(event).catch(refresh));
const callOffSearch = whenTypingPauses($("words"), find);
onSubmit("find", async () => {
  callOffSearch();
  const { stories } = (await find()) ?? {};
  if (stories?.length === 1) open(stories[0].article);
  else $("found").querySelector("button")?.focus();
});
$("page").addEventListener("pick", () => chooseList(chosenList()));
$("placement").addEventListener("change", () => chooseList(chosenList()));
$("which-rules").addEventListener("change", () => loadRules().catch(refresh));
$("site").addEventListener("change", () => { location.search = new URLSearchParams({ site: $("site").value }); });

start(refresh);
