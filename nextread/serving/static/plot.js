// A plot of lines over time that follows its box's size and reads out the values under the pointer.

import { clock, dated, day, h, show } from "./dom.js";

const LEFT = 38, TOP = 8, BOTTOM = 20, RIGHT = 4;
const HOUR_MS = 3_600_000, DAY_MS = 24 * HOUR_MS;
const TICKS_MS = [[1, 2, 5, 10, 15, 30].map((n) => n * 60_000), [1, 2, 3, 6, 12].map((n) => n * HOUR_MS), [1, 2, 7, 14, 28].map((n) => n * DAY_MS)].flat();

// Returns a function that takes {fromMs, stepMs, lines: [{values, colour, filled}], tick, reading, empty}.
export function plot(box) {
  let data, pointerX = null;
  const draw = () => data && box.clientWidth && show(box, picture(data, box.clientWidth, box.clientHeight, pointerX));
  const point = (x) => { pointerX = x; draw(); };
  box.addEventListener("pointermove", (event) => point(event.clientX - box.getBoundingClientRect().left));
  box.addEventListener("pointerleave", () => point(null));
  new ResizeObserver(draw).observe(box);
  return (next) => { data = next; draw(); };
}

function roundStep(most) {
  const power = 10 ** Math.floor(Math.log10(most / 4));
  return [1, 2, 5, 10].map((factor) => factor * power).find((step) => 4 * step >= most);
}

function moment(ms, stepMs) {
  if (stepMs >= DAY_MS) return day(ms);
  return stepMs < HOUR_MS ? clock(ms, stepMs < 60_000) : dated(ms);
}

function picture({ fromMs, stepMs, lines, tick, reading, label, empty }, width, height, pointerX) {
  const known = lines.flatMap((line) => line.values).filter((value) => value !== null);
  if (!known.length) return h("p", { class: "empty" }, empty);
  const last = lines[0].values.length - 1, most = Math.max(...known) || 1;
  const step = roundStep(most), levels = Math.ceil(most / step), floor = height - BOTTOM, inner = width - LEFT - RIGHT;
  const x = (place) => LEFT + (inner * place) / (last || 1);
  const y = (value) => floor - ((floor - TOP) * value) / (levels * step);

  const grid = Array.from({ length: levels + 1 }, (_, level) => [
    h("line", { class: "grid", x1: LEFT, x2: width - RIGHT, y1: y(level * step), y2: y(level * step) }),
    h("text", { x: LEFT - 6, y: y(level * step) + 4, "text-anchor": "end" }, tick(level * step)),
  ]);
  const every = TICKS_MS.find((ms) => ms >= stepMs && (inner * ms) / (last * stepMs) >= 60) ?? TICKS_MS.at(-1);
  for (let ms = Math.ceil(fromMs / every) * every; ms <= fromMs + last * stepMs; ms += every) {
    grid.push(h("text", { x: x((ms - fromMs) / stepMs), y: height - 3, "text-anchor": "middle" }, every < DAY_MS ? clock(ms) : day(ms)));
  }

  const at = pointerX === null ? last : Math.max(0, Math.min(last, Math.round(((pointerX - LEFT) / inner) * last)));
  const aside = at > last / 2 ? { x: x(at) - 8, "text-anchor": "end" } : { x: x(at) + 8 };
  const drawn = lines.map(({ values, colour, filled }) => {
    const path = values.map((value, place) =>
      value === null ? "" : `${(values[place - 1] ?? null) === null ? "M" : "L"}${x(place).toFixed(1)} ${y(value).toFixed(1)}h0`).join("");
    return h("g", { class: colour },
      filled && h("path", { class: "area", d: `${path}V${floor}H${LEFT}Z` }),
      h("path", { class: "line", d: path }),
      values[at] !== null && h("circle", { class: "dot", cx: x(at), cy: y(values[at]), r: 3.5 }));
  });
  const readings = pointerX !== null && [
    h("line", { class: "cursor", x1: x(at), x2: x(at), y1: TOP, y2: floor }),
    h("text", { class: "reading", y: TOP + 10, ...aside }, moment(fromMs + at * stepMs, stepMs)),
    lines.filter(({ values }) => values[at] !== null).map(({ values, colour }, row) =>
      h("text", { class: `reading ${colour}`, y: TOP + 24 + 14 * row, ...aside }, reading(values[at]))),
  ];
  return h("svg", { width, height, role: "img", "aria-label": label }, grid, drawn.reverse(), readings);
}
