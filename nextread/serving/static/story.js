// One story: its standing, figures, places in lists and record.

import { $, count, dated, figure, h, show, span } from "./dom.js";
import { title } from "./finder.js";
import { rateInWords } from "./rates.js";
import { HELD_BACK, ruleHistory, ruleInWords, titleOf } from "./words.js";

const FEW_SPOTS = 5;

function standing({ known, held_back, rules }) {
  const badge = (tone, words) => [h("span", { class: `badge ${tone}` }, words), " "];
  const [words, sentence] = HELD_BACK[held_back] ?? ["Not listed", ""];
  if (held_back === "withdrawn" || (held_back && known)) return [badge("bad", words), sentence];
  if (!known) return [badge("warn", "Not known"), "nextread has not heard of this story. You can still withdraw or block it ahead of time."];
  const isBlocked = rules.some(({ action, under, placement, from = 0 }) => action === "block" && !under && !placement && from <= Date.now());
  if (isBlocked) return [badge("bad", "Blocked"), "A rule keeps it out of every list."];
  return [badge("good", "Can be listed"), "Readers' habits and your rules decide where."];
}

function figures({ readers, readers_window_ms: window, listed }) {
  const rate = rateInWords(listed.clicks_on_shown, listed.shown);
  return [
    ["Readers", window ? count(readers) : "–", window ? `in the last ${window === 3_600_000 ? "hour" : span(window)}` : "not counted here"],
    ["Seen in lists", count(listed.shown), "in the last 24 hours"],
    ["Clicks", count(listed.clicks), "on it in those lists"],
    ["Click-through", rate, listed.click_through === null ? "seen too few times" : listed.thin ? "from only a few clicks" : "of the times seen"],
  ].map(([name, value, note]) => figure(name, h("b", {}, value), note));
}

function record({ article, record: { url, category, tags, language, published, updated, expires, description } }) {
  const link = /^https?:\/\//i.test(url) ? h("a", { href: url, target: "_blank", rel: "noopener" }, url) : url;
  const fields = {
    Link: link, Category: category, Tags: tags?.join(", "), Language: language, Published: published && dated(published),
    Updated: updated && dated(updated), Expires: expires && dated(expires), Summary: description, Id: article,
  };
  return Object.entries(fields).map(([name, value]) => (value ? h("div", {}, h("dt", {}, name), h("dd", { dir: "auto" }, value)) : null));
}

function spot({ page, title: headline, placement, rank }) {
  return h("li", {}, h("button", { type: "button", class: "row", "data-page": page ?? "", "data-placement": placement ?? "" },
    h("b", {}, `Place ${rank}`),
    h("span", {}, page ? ["under ", h("bdi", {}, headline ?? page)] : "on the front page", placement && h("small", {}, ` in ${placement}`))));
}

export function showStory(story, showsAllSpots) {
  const { listed, lists_checked: checked } = story;
  $("story").hidden = false;
  show($("kicker"), story.record.category);
  show($("headline"), titleOf(story));
  show($("standing"), standing(story));
  show($("story-rules"), story.rules.map((rule) => h("li", {}, ruleInWords(rule, title), ". ", h("small", {}, ruleHistory(rule)))));
  show($("withdraw"), story.held_back === "withdrawn" ? "Restore" : "Withdraw");
  show($("story-figures"), figures(story.figures));
  show($("record"), record(story));
  show($("spots-note"), `In ${listed.length || "none"} of the ${checked} lists on the front page and the most read stories.`);
  show($("spots"), (showsAllSpots ? listed : listed.slice(0, FEW_SPOTS)).map(spot));
  $("all-spots").hidden = listed.length <= FEW_SPOTS;
  show($("all-spots"), showsAllSpots ? "Show fewer" : `Show all ${listed.length}`);
}
