// Asks the worker for its figures every two seconds, and answers the page's controls.

import { clock, count, h, show, span } from "./dom.js";
import * as panels from "./panels.js";

const EVERY_MS = 2_000, PATIENCE_MS = 10_000, LIST_LENGTH = 6;
const $ = (id) => document.getElementById(id);
const main = document.querySelector("main");

let site = new URLSearchParams(location.search).get("site") ?? "";
let article = "", report, timer;
const turns = {};

// Resolves to null when a later request for the same path has overtaken this one.
async function ask(path, parameters) {
  const turn = (turns[path] = Symbol()), token = sessionStorage.getItem("token");
  const response = await fetch(`${path}?${new URLSearchParams(parameters)}`, {
    headers: token ? { Authorization: `Bearer ${token}` } : {},
    signal: AbortSignal.timeout(PATIENCE_MS),
  });
  const body = await response.json();
  if (turns[path] !== turn) return null;
  if (!response.ok) throw Object.assign(new Error(body.error), { status: response.status });
  return body;
}

function state(text, tone) {
  $("state").className = tone;
  show($("state"), text);
}

async function refresh() {
  try {
    const fresh = document.hidden && report ? null : await ask("v1/status", { site });
    if (fresh) await render(fresh);
  } catch (error) {
    if (error.status === 401) return lock(error.message);
    main.classList.add("stale");
    state(error.status === 503 ? "Restoring" : `No answer${report ? ` since ${clock(report.now_ms)}` : ""}`, "bad");
    if (!error.status) console.error(error);
  }
  clearTimeout(timer);
  timer = setTimeout(refresh, EVERY_MS);
}

function lock(why) {
  state("Locked", "warn");
  show($("refusal"), why.replaceAll("`", ""));
  main.hidden = $("site").hidden = true;
  $("unlock").hidden = false;
  $("token").select();
}

async function render(fresh) {
  report = fresh;
  if (report.last_view_ms !== null) site = report.site;
  $("unlock").hidden = true;
  main.hidden = false;
  main.classList.remove("stale");
  document.title = `${report.site} · nextread`;
  const alarms = Object.values(report.worker.alarms);
  state(...(alarms.length ? ["Needs attention", "bad"] : ["Live", "good"]));
  show($("alarms"), alarms.map((sentence) => h("p", {}, sentence)));

  const options = (names, none) => [none && h("option", { value: "" }, none), names.map((name) => h("option", { value: name }, name))];
  show($("site"), options([...new Set([...report.sites, report.site])]));
  $("site").value = report.site;
  $("site").hidden = !report.sites.length;
  show($("try").elements.model, options(report.models, "The reader's own"));
  show($("try").elements.placement, options(report.placements, "None"));

  panels.overview(report, cutoff());
  panels.experiments(report.experiments);
  panels.worker(report);
  if (!article && report.most_read.length) return follow(report.most_read[0].article);
  await showStories();
}

function cutoff() {
  return $("cutoff").querySelector(":checked").value;
}

function story({ article: id, title }, ...rest) {
  return h("li", {}, h("button", { type: "button", "data-article": id, "aria-current": id === article },
    h("span", { class: "title", dir: "auto" }, title ?? id), rest));
}

function ranking(stories, colour, empty) {
  const bar = (share) => h("svg", { class: colour, width: "100%", height: 3, "aria-hidden": true },
    h("rect", { width: `${100 * share}%`, height: 3, rx: 1.5 }));
  const rows = stories.map((item) => story(item, h("small", {}, count(item.count)), bar(item.count / stories[0].count)));
  return rows.length ? rows : h("li", { class: "empty" }, empty);
}

async function showStories() {
  const within = (ms) => `in the last ${ms === 3_600_000 ? "hour" : span(ms)}`, { most_read, successors } = report.windows_ms;
  show($("most-read-window"), `Views ${within(most_read)}. Choose a story to see where its readers go.`);
  show($("most-read"), ranking(report.most_read, "c0", "Nothing has been read yet."));
  const onward = article && (await ask("v1/successors", { site: report.site, article }));
  if (!onward) return;
  show($("origin"), "From ", h("b", {}, onward.title ?? onward.article), successors ? `, ${within(successors)}` : "");
  show($("successors"), ranking(onward.stories, "c1", successors ? "Nobody has gone on from here." : "No running model counts this. Add transitions to the models."));
}

async function tryList() {
  const given = Object.fromEntries(new FormData($("try")));
  const length = given.placement ? {} : { n: LIST_LENGTH };
  try {
    const list = await ask("v1/recommendations", { ...given, ...length, site: report.site, explain: true });
    if (!list) return;
    const variant = list.variant === "default" ? "" : `, variant ${list.variant}`;
    show($("listing"), `Made at ${clock(Date.now(), true)}${list.model ? ` by ${list.model}` : ""}${variant}`);
    const rows = list.items.map((item) => story(item, h("small", { class: "reason" }, item.reason)));
    const why = list.model ? "No article may be listed yet." : "This reader is in the control, and sees the site's own widget.";
    show($("list"), rows.length ? rows : h("li", { class: "empty" }, why));
  } catch (error) {
    show($("list"), h("li", { class: "empty bad" }, error.message.replaceAll("`", "")));
  }
}

function follow(id) {
  article = $("try").elements.article.value = id;
  return Promise.all([showStories(), tryList()]);
}

function onSubmit(id, act) {
  $(id).addEventListener("submit", (event) => { event.preventDefault(); act(); });
}

onSubmit("try", tryList);
onSubmit("find", () => follow($("find").elements.article.value.trim()));
onSubmit("unlock", () => { sessionStorage.setItem("token", $("token").value.trim()); refresh(); });
$("cutoff").addEventListener("change", () => panels.overview(report, cutoff()));
$("site").addEventListener("change", () => {
  site = $("site").value;
  article = "";
  for (const id of ["origin", "successors", "listing", "list"]) show($(id));
  history.replaceState(null, "", `?${new URLSearchParams({ site })}`);
  refresh();
});
main.addEventListener("click", (event) => {
  const chosen = event.target.closest("[data-article]");
  if (!chosen) return;
  follow(chosen.dataset.article);
  if (chosen.closest("#most-read")) $("onward").scrollIntoView({ block: "nearest", behavior: "smooth" });
});

// A link may carry the token after a #, which no server or log sees.
if (location.hash.startsWith("#token=")) {
  sessionStorage.setItem("token", decodeURIComponent(location.hash.slice("#token=".length)));
  history.replaceState(null, "", location.pathname + location.search);
}
refresh();
