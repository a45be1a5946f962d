// How the desk says things to an editor. Names of settings stand in brackets, for whoever runs the worker.

import { dated, h } from "./dom.js";

export const MEANINGS = {
  pin: "A pin holds a place in the list, however little the story is read.",
  boost: "A boost helps a story up the list. What readers like still counts.",
  bury: "A buried story comes after all others, so it shows only if the list would be short.",
  block: "A block keeps a story out of the list, even if it is pinned.",
};

// Each reason that keeps a story out of every list: a word or two, and a sentence.
export const HELD_BACK = {
  withdrawn: ["Withdrawn", "It has been withdrawn, and stays out until someone restores it."],
  embargoed: ["Under embargo", "Its time of publication is still to come."],
  expired: ["Expired", "Its time of expiry has passed."],
  too_old: ["Too old", "It is older than this site allows in lists (max_age)."],
  excluded_category: ["Excluded", "This site never lists its category (exclude_categories)."],
  excluded_tag: ["Excluded", "This site never lists one of its tags (exclude_tags)."],
  excluded_url: ["Excluded", "This site never lists links like this one (exclude_urls)."],
  unreadable_record: ["Faulty record", "A part of its record could not be read. Correct it, and publish the story again."],
  dropped_record: ["Record dropped", "Its record was dropped to make room. Publish the story again."],
  not_catalogued: ["No record", "Your publishing system has sent no record of it, and this site needs one (catalogued_only)."],
  foreign_host: ["Another site's", "Its link leads to another site (hosts)."],
  few_readers: ["Too few readers", "It has no record, and too few readers have opened it to be sure that it is public (min_readers)."],
  front_page: ["Not a story", "It looks like the front page. A record from your publishing system would correct that."],
  section_page: ["Not a story", "It looks like a section's page. A record from your publishing system would correct that."],
  error_page: ["Not a story", "It looks like an error page. A record from your publishing system would correct that."],
  old_address: ["Old link", "The same story is listed under another link."],
  other_language: ["Other language", "It is in another language than the page (same_language)."],
  page_gone: ["Page gone", "Its page is missing, hidden from search engines, or no longer a story."],
  not_vouched: ["Not confirmed", "Its page has not been read yet, or is not a story, and no feed or record tells of it."],
};

export const capital = (text) => text[0].toUpperCase() + text.slice(1);
export const titleOf = ({ article, record }) => record.title ?? record.url ?? article;
export const quoted = (name) => h("b", {}, "“", h("bdi", {}, name), "”");

// The worker's sentences mark names of fields with backticks.
export const trouble = (error) => (error.status ? error.message.replaceAll("`", "") : "nextread does not answer. Check your connection.");

function stories({ article, category, tag }, title) {
  if (article) return quoted(title(article));
  return category ? ["stories in ", quoted(category)] : ["stories tagged ", quoted(tag)];
}

// `title` gives an article's headline.
export function ruleInWords(rule, title) {
  return [
    h("b", { class: rule.action }, capital(rule.action)), " ", stories(rule, title),
    rule.action === "pin" && ` at place ${rule.position ?? 1}`,
    rule.action === "boost" && ` × ${rule.factor ?? 2}`,
    rule.placement && [" in ", quoted(rule.placement)],
    rule.under && [" under ", stories(rule.under, title)],
    !rule.placement && !rule.under && " in every list",
  ];
}

export function ruleHistory(rule) {
  const made = `Made by ${rule.by || "someone"}, ${dated(rule.made)}.`;
  if (rule.ended) return `${made} Ended by ${rule.ended_by || "someone"}, ${dated(rule.ended)}.`;
  const begins = rule.from > Date.now() ? ` Begins ${dated(rule.from)}.` : "";
  return `${made}${begins} ${rule.until ? `${rule.live === false ? "Ended" : "Ends"} ${dated(rule.until)}` : "No end is set"}.`;
}

export const WHY = {
  listed: ({ rank }) => `It is at place ${rank}.`,
  unknown: () => "nextread has not heard of it on this site.",
  blocked: () => "A rule blocks it.",
  buried: () => "A rule buries it, and other stories fill the list.",
  read: () => "It is the story being read.",
  filtered: () => "This placement takes only certain stories, by tag, category, language or age, and it is not one of them.",
  same_story: () => "Another version of the same story is listed, and they share one place.",
  category_full: () => "The list already has as many stories of its category as this site allows (per_category).",
  ranked_lower: ({ rank }, length) => `It ranks at place ${rank}, and the list ends at ${length}. No rule keeps it out.`,
  not_ranked: () => "Too few readers go on to it from here for it to rank. No rule keeps it out, so a pin would list it.",
};

export const whyInWords = (why, length) => WHY[why.reason]?.(why, length) ?? HELD_BACK[why.reason]?.[1] ?? why.sentence;
