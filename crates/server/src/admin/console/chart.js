// A small chart of the server's history. Pointing at it, or the arrow keys, read out one step.

import { h, patch, svg } from "./dom.js";

const [WIDTH, HEIGHT] = [600, 100];
const LEAST_MINUTES = 2;

/**
 * Each series has a `name`, a `tone` and a `value` for a point, which is null where there is none.
 * They are stacked as bars, or else drawn as lines. `summary` sums up the points that are shown.
 */
export function chart({ title, series, format, summary, isBars, least }) {
  const node = h("figure", { class: "card chart", tabindex: 0 });
  let [history, picked] = [null, null];

  function draw() {
    const { now, step, points } = history;
    const minutes = Math.max(LEAST_MINUTES, Math.ceil((points.length * step) / 60_000));
    const [end, span] = [Math.max(points.at(-1)?.time ?? 0, now - step), minutes * 60_000];
    const heights = (point) => series.map(({ value }) => value(point, step) ?? 0);
    const peak = (point) => (isBars ? heights(point).reduce((a, b) => a + b) : Math.max(...heights(point)));
    const top = roundUp(Math.max(least, ...points.map(peak)));
    const scale = {
      x: (point) => WIDTH * (1 - (end - point.time + step / 2) / span),
      y: (value) => HEIGHT * (1 - value / top),
      width: (WIDTH * step) / span,
      step,
    };
    const point = points.find(({ time }) => time === picked);
    const reading = ({ value }) => (value(point, step) === null ? "–" : format(value(point, step)));
    const when = point && new Date(point.time).toLocaleTimeString(undefined, { hourCycle: "h23" });
    patch(
      node,
      h(
        "figcaption",
        {},
        h("h2", {}, title),
        h("p", {}, when ?? (points.length > 0 ? summary(points) : "no data yet")),
      ),
      h(
        "div",
        { class: "plot" },
        h(
          "div",
          { class: "y-axis", "aria-hidden": "true" },
          [top, top / 2].map((value) => h("span", {}, format(value))),
          h("span", {}, "0"),
        ),
        svg(
          "svg",
          { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, preserveAspectRatio: "none", "aria-hidden": "true" },
          svg("path", { class: "grid", d: [0, HEIGHT / 2, HEIGHT].map((y) => `M0 ${y}H${WIDTH}`).join("") }),
          isBars ? bars(series, points, scale) : lines(series, points, scale),
          svg("path", { class: "cursor", d: point ? `M${scale.x(point)} 0V${HEIGHT}` : "" }),
        ),
        h(
          "div",
          { class: "x-axis", "aria-hidden": "true" },
          h("span", {}, `${minutes} min ago`),
          h("span", {}, "now"),
        ),
      ),
      h(
        "ul",
        { class: "legend" },
        series.map((one) => h("li", { class: one.tone }, one.name, point && h("b", {}, ` ${reading(one)}`))),
      ),
    );
    node.onpointermove = ({ clientX }) => {
      const { left, width } = node.querySelector("svg").getBoundingClientRect();
      const x = (WIDTH * (clientX - left)) / width;
      pick(points.find((point) => Math.abs(scale.x(point) - x) <= scale.width / 2));
    };
    node.onkeydown = ({ key }) => {
      const move = { ArrowLeft: -1, ArrowRight: 1 }[key];
      if (move) pick(point ? (points[points.indexOf(point) + move] ?? point) : points.at(-1));
    };
  }

  function pick(point) {
    picked = point?.time;
    if (history) draw();
  }

  node.onpointerleave = node.onblur = () => pick(null);
  return {
    node,
    show(latest) {
      history = latest;
      draw();
    },
  };
}

function bars(series, points, { x, y, width, step }) {
  const bases = points.map(() => 0);
  return series.map(({ tone, value }) => {
    const shapes = points.map((point, place) => {
      const [from, to] = [bases[place], (bases[place] += value(point, step))];
      return to > from ? `M${x(point) - width * 0.4} ${y(from)}V${y(to)}h${width * 0.8}V${y(from)}Z` : "";
    });
    return svg("path", { class: `bars ${tone}`, d: shapes.join("") });
  });
}

/** A line breaks where nothing was measured, and a point that stands alone is a short dash. */
function lines(series, points, { x, y, width }) {
  return series.map(({ tone, value }) => {
    const has = (place) => points[place] !== undefined && value(points[place]) !== null;
    const strokes = points.map((point, place) => {
      if (!has(place)) return "";
      if (!has(place - 1) && !has(place + 1))
        return `M${x(point) - width * 0.3} ${y(value(point))}h${width * 0.6}`;
      return `${has(place - 1) ? "L" : "M"}${x(point)} ${y(value(point))}`;
    });
    return svg("path", { class: `line ${tone}`, d: strokes.join("") });
  });
}

/** The next figure that halves neatly. */
function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return [1, 2, 4, 6, 8, 10].map((factor) => factor * power).find((round) => round >= value);
}
