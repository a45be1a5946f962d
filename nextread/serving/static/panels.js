// The parts of the page that only show a report.

import { $, clock, compact, count, dated, figure, h, percent, percentTick, show, span, sum } from "./dom.js";
import { plot } from "./plot.js";

const STEADY_CASES = 400; // a hit rate over this many is within five points of the truth
const RECENT_MS = 3_600_000, SILENT_MS = 300_000, REJECTS = 6;
const plotTraffic = plot($("traffic")), plotAccuracy = plot($("accuracy"));
const signed = (value, digits) => `${value < 0 ? "−" : "+"}${Math.abs(value).toFixed(digits)}`;
// An interval stays in the figure's own unit. As a share of the baseline it would leave out the baseline's own noise.
const SHARE = {
  format: (value) => (value === null ? "–" : percent(value, 2)),
  change: (low, high) => `${signed(100 * low, 2)} to ${signed(100 * high, 2)} points`,
};
const MEASURES = [
  { label: "Click-through", field: "click_through", needs: "shown", ...SHARE },
  { label: "Goals a reader", field: "goals_per_reader", needs: "goals", ...SHARE },
  { label: "Clicks a view", field: "clicks_per_view", ...SHARE },
  { label: "Views a session", field: "views_per_session", format: (value) => value.toFixed(2),
    change: (low, high) => `${signed(low, 2)} to ${signed(high, 2)} views` },
];
const words = (name) => name.replaceAll("_", " ");

// The hit rate at each point, taking in as many earlier points as it needs to be steady.
function steadyRates(cases, hits) {
  return cases.map((_, last) => {
    let pooled = 0, hit = 0;
    for (let place = last; place >= 0 && pooled < STEADY_CASES; place--) {
      pooled += cases[place];
      hit += hits[place];
    }
    return pooled ? hit / pooled : null;
  });
}

// Windows end at the site's latest view, which may be long past.
export function isOld({ last_view_ms, now_ms, stale }) {
  return last_view_ms !== null && (stale || now_ms - last_view_ms > SILENT_MS);
}

// Says which stretch a figure covers.
export function within(ms, report) {
  const length = ms === 3_600_000 ? "hour" : span(ms);
  return isOld(report) ? `in the ${length} up to ${dated(report.last_view_ms)}` : `in the last ${length}`;
}

export function overview(report, cutoff) {
  const { timeline, last_view_ms, now_ms, worker, stale } = report, lastHour = within(RECENT_MS, report);
  const { from_ms: fromMs = 0, step_ms: stepMs = 1, views = [], clicks = [], models = [] } = timeline ?? {};
  const empty = timeline || last_view_ms === null ? "Waiting for views." : "This site is past http.site_labels. Name it under [sites].";
  const perMinute = views.slice(0, -1).map((value) => (value * 60_000) / stepMs); // the last point is still filling
  plotTraffic({
    fromMs, stepMs, empty, label: "Views a minute", tick: compact, reading: count,
    lines: [{ values: perMinute, colour: "c1", filled: true }],
  });

  const recent = (values) => sum(values.slice(-Math.ceil(RECENT_MS / stepMs)));
  const hitsOf = (scores) => scores[`hits@${cutoff}`] ?? scores["hits@top"];
  const lately = (scores) => ({ cases: recent(scores.cases), rate: recent(scores.cases) ? recent(hitsOf(scores)) / recent(scores.cases) : null });
  const lines = models.map((scores, place) => ({
    model: scores.model, colour: `c${place % 6}`, values: steadyRates(scores.cases, hitsOf(scores)),
    ...lately(scores), organic: lately(scores.organic ?? scores),
  }));
  plotAccuracy({
    fromMs, stepMs, lines, label: `Hit rate in the top ${cutoff}, by model`, reading: percent,
    tick: percentTick, empty: views.length ? "Waiting for a reader's second view." : empty,
  });
  const scored = lines.filter(({ rate }) => rate !== null), [first] = scored, caused = first ? first.cases - first.organic.cases : 0;
  show($("models"), scored.map(({ model, colour, rate, organic }) => h("li", {}, h("i", { class: colour }), h("span", {}, model), h("b", {}, percent(rate)),
      caused > 0 && organic.rate !== null && h("small", {}, `${percent(organic.rate)} organic`))),
    first && h("li", {}, h("small", {}, `${count(first.cases)} next views ${lastHour}`,
      caused > 0 && `. Organic leaves out the ${count(caused)} that were clicks on our lists`)));

  const baseline = scored.slice(1).find(({ model }) => model.startsWith("most-read"));
  const silence = last_view_ms === null ? null : Math.max(0, now_ms - last_view_ms), waiting = sum(Object.values(worker.lag));
  const old = isOld(report);
  show($("traffic-note"), "Views a minute", old && `, up to ${dated(last_view_ms)}`);
  const bold = (name, value, note, tone = "") => figure(name, h("b", { class: tone }, value), note);
  show($("figures"),
    bold("Views a minute", timeline ? count(timeline.views_a_minute) : "–",
      old ? `up to ${dated(last_view_ms)}` : `${count(recent(views))} ${lastHour}`),
    bold(`Next read in top ${cutoff}`, first ? percent(first.rate) : "–",
      !first ? "nothing scored yet" : old ? lastHour : first.cases < STEADY_CASES ? `of only ${count(first.cases)} next views`
        : caused ? `${first.organic.rate === null ? "none" : percent(first.organic.rate)} without clicks on our lists`
        : baseline?.rate ? `${(first.rate / baseline.rate).toFixed(1)} times ${baseline.model}` : `by ${first.model}`),
    bold("Clicks a view", recent(clicks) && recent(views) ? percent(recent(clicks) / recent(views)) : "–",
      `${recent(clicks) ? count(recent(clicks)) : "none"} ${lastHour}`),
    stale ? bold("Latest view", "Unknown", `no figures since ${dated(now_ms)}`, "warn") :
    bold("Latest view", silence === null ? "None" : silence < 5_000 ? "Just now" : `${span(silence)} ago`,
      waiting ? `lag: ${count(waiting)} records` : "no lag", silence > SILENT_MS ? "warn" : ""));
}

// A figure, with its difference from the first variant drawn as an interval around a line for no change.
function compared({ label, field, format, change }, variant, variants) {
  const cell = (...rest) => h("div", {}, h("small", {}, label), h("b", {}, format(variant[field])), rest);
  const difference = variant[`${field}_difference`];
  if (!difference) return cell(h("small", {}, variant === variants[0] ? "the baseline" : "too few to compare"));
  const { estimate, low, high, lift, significant } = difference;
  const [tone, verdict] = !significant ? ["c5", "could be chance"] : estimate > 0 ? ["good", "better"] : ["bad", "worse"];
  const reach = Math.max(...variants.flatMap((other) => other[`${field}_difference`] ?? []).flatMap(({ low, high }) => [-low, high]));
  const x = (value) => `${50 + (48 * value) / (reach || 1)}%`;
  return cell(" ", h("b", { class: tone }, lift === null ? "" : `${signed(100 * lift, lift < 1 ? 1 : 0)}%, `, verdict),
    h("svg", { class: tone, width: "100%", height: 12, "aria-hidden": true },
      h("line", { class: "grid", x1: 0, x2: "100%", y1: 6, y2: 6 }),
      h("line", { class: "cursor", x1: "50%", x2: "50%", y1: 0, y2: 12 }),
      h("line", { class: "line", x1: x(low), x2: x(high), y1: 6, y2: 6 }),
      h("circle", { class: "dot", cx: x(estimate), cy: 6, r: 4 })),
    h("small", {}, change(low, high)));
}

export function experiments({ experiments: reports, variant_models: models }) {
  const plain = (name, value) => h("div", {}, h("small", {}, name), count(value));
  const blocks = reports.map(({ name, from_ms, to_ms, variants, split_is_off, placement }) => {
    const measures = MEASURES.filter(({ needs }) => !needs || variants.some((variant) => variant[needs]));
    return h("section", {},
      h("p", { class: "note" }, h("b", {}, name), ` has run for ${span(to_ms - from_ms)}${placement ? ` on the placement ${placement}` : ""}. Each range is the 95% confidence interval of the difference.`),
      split_is_off && h("p", { class: "bad" }, "The readers are not split as configured, so these figures cannot be trusted."),
      variants.map((variant) => h("div", { class: "variant" },
        h("div", {}, h("small", {}, `${percent(variant.share, 0)} of readers`), h("b", {}, variant.name),
          h("small", {}, models[variant.name] ?? "the site's own widget")),
        plain("Readers", variant.readers), plain("Views", variant.views), plain("Seen", variant.shown), plain("Clicks", variant.clicks),
        measures.map((measure) => compared(measure, variant, variants)))));
  });
  show($("experiments"), blocks.length ? blocks : h("p", { class: "note" }, "None runs on this site. An experiment in the config splits readers between variants and shows which earns more clicks."));
}

export function heldBack(reasons) {
  const lines = reasons.map(({ reason, articles, sentence }) => h("p", {}, h("b", {}, `${count(articles)} ${words(reason)}. `), sentence));
  show($("held-back"), lines.length ? lines : h("p", { class: "note" }, "None."));
}

export function worker({ worker, sizes, now_ms }) {
  const rejects = worker.recent_rejects.slice(0, REJECTS).map(({ at_ms, reason, detail, source }) =>
    h("li", {}, h("small", {}, clock(at_ms, true)), h("b", {}, words(reason)), h("span", {}, detail, h("small", {}, source))));
  const none = worker.ingesting || !worker.partitions ? "None so far." : "None here. Another worker reads the input topics, and meets most faults.";
  show($("rejects"), rejects.length ? rejects : h("li", { class: "empty" }, none));

  const tally = (counts) => Object.entries(counts).filter(([, value]) => value).sort((a, b) => b[1] - a[1])
    .map(([name, value]) => `${words(name)} ${count(value)}`).join(", ") || "none";
  const work = [worker.ingesting && "reads the input topics", worker.partitions && `lists for ${worker.partitions} ${worker.partitions === 1 ? "partition" : "partitions"}`];
  const rows = {
    Up: [span(now_ms - worker.started_ms), ...work.filter(Boolean)].join("; "),
    Holds: `${count(sizes.readers)} readers and ${count(sizes.articles)} articles in ${count(sizes.bytes / 1e6)} MB`,
    Lag: tally(worker.lag), Ignored: tally(worker.ignored), Rejected: tally(worker.rejected),
  };
  show($("worker"), Object.entries(rows).map(([name, value]) => h("div", {}, h("dt", {}, name), h("dd", {}, value))));
}
