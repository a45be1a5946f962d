// Asks the worker for its figures every two seconds, and answers the page's controls.

import { ask, respond } from "./ask.js";
import { $, clock, count, dated, h, onSubmit, options, show } from "./dom.js";
import { earned } from "./earned.js";
import { lock, showSites, start, state } from "./frame.js";
import * as panels from "./panels.js";

const EVERY_MS = 2_000, EARNED_EVERY_MS = 10_000, LIST_LENGTH = 6, DAY_MS = 86_400_000;
const main = document.querySelector("main");

let site = new URLSearchParams(location.search).get("site") ?? "";
let article = "", report, answeredMs, timer, listFailed = false, earnedMs = 0;

async function refresh() {
  try {
    const fresh = document.hidden && report ? null : await ask("v1/status", { site });
    if (fresh) await render(fresh);
  } catch (error) {
    if (error.status === 401) return lock("This page needs the worker's token", error.message.replaceAll("`", ""));
    main.classList.add("stale");
    const since = report ? ` since ${Date.now() - answeredMs < DAY_MS / 2 ? clock(report.now_ms) : dated(report.now_ms)}` : "";
    state(error.status !== 503 ? `No answer${since}` : error.message.includes("busy") ? "Busy" : "Restoring", "bad");
    if (report) {
      report.stale = true;
      panels.overview(report, cutoff());
      showMostRead();
    }
    if (!error.status) console.error(error);
  }
  clearTimeout(timer);
  timer = setTimeout(refresh, EVERY_MS);
}

async function render(fresh) {
  report = fresh;
  answeredMs = Date.now();
  if (report.last_view_ms !== null) site = report.site;
  $("unlock").hidden = true;
  main.hidden = false;
  main.classList.remove("stale");
  document.title = `${report.site} · nextread`;
  const alarms = Object.values(report.worker.alarms);
  state(...(alarms.length ? ["Needs attention", "bad"] : ["Live", "good"]));
  show($("alarms"), alarms.map((sentence) => h("p", {}, sentence)));

  showSites(report.sites, report.site, site);
  $("site").hidden = !report.sites.length;
  show($("try").elements.model, options(report.models, "The reader's own"));
  show($("try").elements.placement, options(report.placements, "None"));

  const cutoffs = new Set([5, 20].map((length) => Math.min(length, report.top)));
  show($("cutoff"), [...cutoffs].map((value) => h("label", {}, h("input", { type: "radio", name: "cutoff", value }), `Top ${value}`)));
  if (!$("cutoff").querySelector(":checked")) $("cutoff").querySelector("input").checked = true;

  panels.overview(report, cutoff());
  panels.heldBack(report.held_back);
  panels.experiments(report);
  panels.worker(report);
  if (Date.now() - earnedMs >= EARNED_EVERY_MS) await showEarned();
  if (!article && report.most_read.length) return follow(report.most_read[0].article);
  await Promise.all([showStories(), listFailed && tryList()]);
}

function range() {
  return [["site", report.site], $("range").value.split("=")];
}

async function showEarned() {
  earnedMs = 0; // so that a failure is tried again with the next report
  const figures = await ask("v1/figures", range());
  if (!figures) return;
  earnedMs = Date.now();
  show($("earned-note"), report.last_view_ms !== null && `From ${dated(figures.from_ms)} to ${dated(report.last_view_ms)}`);
  earned(figures);
}

// A plain link could not carry the token.
async function download() {
  const response = await respond("GET", "v1/figures.csv", range()).catch(() => null);
  if (!response?.ok) return show($("earned-note"), h("span", { class: "bad" }, "The download failed. Try again."));
  const href = URL.createObjectURL(await response.blob());
  h("a", { href, download: `nextread-${report.site}-${$("range").value.replace("=", "-")}.csv` }).click();
  setTimeout(() => URL.revokeObjectURL(href), EARNED_EVERY_MS);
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

function showMostRead() {
  show($("most-read-window"), `Views ${panels.within(report.windows_ms.most_read, report)}. Choose a story to see where its readers go.`);
  show($("most-read"), ranking(report.most_read, "c0", "Nothing has been read yet."));
}

async function showStories() {
  showMostRead();
  const { successors } = report.windows_ms;
  const onward = article && (await ask("v1/successors", { site: report.site, article }));
  if (!onward) return;
  if (!onward.known) {
    show($("origin"));
    return show($("successors"), h("li", { class: "empty bad" }, unknown(article)));
  }
  show($("origin"), "From ", h("b", {}, onward.title ?? onward.article), successors ? `, ${panels.within(successors, report)}` : "");
  show($("successors"), ranking(onward.stories, "c1", successors ? "Nobody has gone on from here." : "No running model counts this. Add transitions to the models."));
}

function unknown(given) {
  return `“${given}” is unknown on this site. Give an article's id or URL, or the whole headline of a much read one.`;
}

async function tryList() {
  const given = Object.fromEntries([...new FormData($("try"))].map(([name, value]) => [name, value.trim()]));
  const length = given.placement ? {} : { n: LIST_LENGTH };
  listFailed = false;
  try {
    const origin = given.article ? await ask("v1/successors", { site: report.site, article: given.article }, "list") : {};
    if (!origin) return;
    if (origin.known === false) {
      show($("listing"));
      return show($("list"), h("li", { class: "empty bad" }, unknown(given.article)));
    }
    const query = { ...given, ...length, article: origin.article ?? "", site: report.site, explain: true };
    const list = await ask("v1/recommendations", query, "list");
    if (!list) return;
    const variant = list.variant === "default" ? "" : `, variant ${list.variant}`;
    const counted = panels.isOld(report) ? `. Its reasons count back from ${dated(report.last_view_ms)}` : "";
    show($("listing"), `Made at ${clock(Date.now(), true)}${list.model ? ` by ${list.model}` : ""}${variant}${counted}`);
    const rows = list.items.map((item) => story(item, h("small", { class: "reason" }, item.reason)));
    const why = list.model ? "No article may be listed yet." : "This reader is in the control, and sees the site's own widget.";
    show($("list"), rows.length ? rows : h("li", { class: "empty" }, why));
  } catch (error) {
    listFailed = error.status !== 400; // so the next report asks again
    show($("listing"));
    show($("list"), h("li", { class: "empty bad" }, error.status ? error.message.replaceAll("`", "") : "The worker does not answer."));
  }
}

function follow(id) {
  article = $("try").elements.article.value = id;
  return Promise.allSettled([showStories(), tryList()]); // the next refresh reports an outage
}

onSubmit("try", tryList);
onSubmit("find", () => follow($("find").elements.article.value.trim()));
$("cutoff").addEventListener("change", () => panels.overview(report, cutoff()));
$("range").addEventListener("change", () => showEarned().catch(refresh));
$("download").addEventListener("click", download);
$("site").addEventListener("change", () => {
  earnedMs = 0;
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

start(refresh);
