// What our lists earned: blocks seen, clicks and goals.

import { $, compact, count, figure, h, percent, percentTick, show } from "./dom.js";
import { plot } from "./plot.js";
import { FEWEST_SHOWN, STEADY_CLICKS } from "./rates.js";

const ROWS = 10;
const plotShown = plot($("shown-plot")), plotRate = plot($("rate-plot"));

function rate({ click_through, thin }) {
  if (click_through === null) return h("small", {}, "too few");
  return thin ? h("span", { class: "thin" }, `~${percent(click_through, 0)}`) : h("b", {}, percent(click_through));
}

function table(heading, rows, name = (row) => row.name) {
  const head = (text) => h("th", { scope: "col" }, text);
  return rows.length > 0 && h("table", {},
    h("thead", {}, h("tr", {}, [heading, "Seen", "Clicks", "Rate", "Goals"].map(head))),
    h("tbody", {}, rows.map((row) => h("tr", {}, h("th", { scope: "row", dir: "auto" }, name(row)),
      [count(row.shown), count(row.clicks), rate(row), count(row.goals)].map((cell) => h("td", {}, cell))))));
}

export function earned({ from_ms, step_ms, points, tables, titles }) {
  const { total } = tables, isEmpty = !(total.shown || total.clicks || total.goals);
  $("earned").hidden = isEmpty;
  $("nothing-earned").hidden = !isEmpty;
  if (isEmpty) return;

  const unit = step_ms === 3_600_000 ? "hour" : "day", unreported = total.clicks - total.clicks_on_shown;
  const goals = Object.entries(tables.goals).map(([name, value]) => `${name} ${count(value)}`).join(", ");
  show($("totals"),
    figure("Blocks seen", h("b", {}, count(total.shown)), total.shown ? "" : "no page reports them"),
    figure("Clicks", h("b", {}, count(total.clicks)), unreported ? `${count(unreported)} on blocks not reported as seen` : ""),
    figure("Click-through", rate(total), `${count(total.clicks_on_shown)} ${total.clicks_on_shown === 1 ? "click" : "clicks"} on the blocks seen`),
    figure("Goals", h("b", {}, count(total.goals)), goals));

  const first = Math.max(0, points.findIndex(([shown]) => shown)), drawn = points.slice(first);
  const axis = { fromMs: from_ms + first * step_ms, stepMs: step_ms };
  show($("shown-note"), `Blocks seen by ${unit}${unit === "day" ? " (UTC)" : ""}. The last is not over yet`);
  show($("rate-note"), `Click-through by ${unit}, where there are ${STEADY_CLICKS} clicks or more`);
  plotShown({
    ...axis, label: "Blocks seen", tick: compact, reading: count,
    lines: [{ values: drawn.map(([shown]) => shown), colour: "c1", filled: true }],
  });
  const rates = drawn.map(([shown, , clicks]) => (shown >= FEWEST_SHOWN && clicks >= STEADY_CLICKS ? clicks / shown : null));
  plotRate({
    ...axis, label: "Click-through", tick: percentTick, reading: percent,
    empty: `No ${unit} has enough clicks.`, lines: [{ values: rates, colour: "c0" }],
  });

  const title = ({ name }) => (Object.hasOwn(titles, name) ? titles[name] : name);
  show($("breakdowns"),
    h("div", {}, table("Placement", tables.placements), table("Variant", tables.variants), table("Position", tables.positions.slice(0, ROWS))),
    h("div", {}, table("Most clicked", tables.articles.slice(0, ROWS), title)));
}
