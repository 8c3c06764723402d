import { h } from "./dom.js";
import { formatCompact, formatDuration, formatTimeOfDay } from "./format.js";

export const RANGES = {
  "5m": { label: "5 minutes", seconds: 300, step: 2 },
  "1h": { label: "1 hour", seconds: 3600, step: 20 },
  "24h": { label: "24 hours", seconds: 86400, step: 480 },
};

const makePhaseSeries = (name) => ({ name, value: (point) => point.cycle_seconds?.[name] ?? null });
const CHARTS = [
  {
    title: "Lag",
    format: formatDuration,
    series: [{ name: "behind the source", value: (point) => point.lag_seconds }],
  },
  {
    title: "Throughput",
    format: (rate) => (rate === null ? "–" : `${formatCompact(rate)}/s`),
    series: [
      { name: "changes", value: (point) => point.changes_per_second },
      { name: "rows copied", value: (point) => point.copied_per_second },
    ],
  },
  {
    title: "Batch duration",
    format: formatDuration,
    bars: true,
    series: ["collapse", "load", "apply", "commit"].map(makePhaseSeries),
  },
];

function roundUp(value) {
  if (value <= 0) return 1;
  const unit = 10 ** Math.floor(Math.log10(value));
  return unit * [1, 2, 3, 4, 6, 8, 10].find((times) => unit * times >= value);
}

// The plot is 100 by 100, and is stretched to its box. Series are stacked.
function renderSeries(chart, points, range, top) {
  const width = (100 * range.step) / range.seconds;
  const y = (point, layers) =>
    (100 - (100 * getStackHeight(chart, point, layers)) / top).toFixed(2);
  return chart.series.map((series, layer) => {
    const runs = [[]];
    for (const point of points) {
      if (series.value(point) === null || chart.bars) runs.push([]);
      if (series.value(point) !== null) runs.at(-1).push(point);
    }
    const edge = (run, layers) =>
      chart.bars || run.length === 1
        ? [0, 1].map((side) => `${run[0].x + side * width * 0.85},${y(run[0], layers)}`)
        : run.map((point) => `${point.x},${y(point, layers)}`);
    const path = (draw) =>
      runs
        .filter((run) => run.length > 0)
        .map(draw)
        .join("");
    const area = path((run) => `M${[...edge(run, layer + 1), ...edge(run, layer).reverse()]}Z`);
    const line = path((run) => `M${edge(run, layer + 1)}`);
    const isVisible = layer === 0 || points.some((point) => series.value(point) > 0);
    return [
      h(`path.${chart.bars ? "bar" : "area"}.series-${layer}`, { d: area }),
      !chart.bars && isVisible && h(`path.line.series-${layer}`, { d: line }),
    ];
  });
}

function getStackHeight(chart, point, layers = chart.series.length) {
  return chart.series.slice(0, layers).reduce((sum, series) => sum + (series.value(point) ?? 0), 0);
}

function renderChart(chart, points, range, hovered) {
  const top = roundUp(Math.max(0, ...points.map((point) => getStackHeight(chart, point))));
  const displayed = hovered ?? points.findLast((point) => chart.series[0].value(point) !== null);
  const scaleLabels = [chart.format(top), chart.format(top / 2), "0"];
  const renderGridLine = (at) => h("line.rule", { x1: 0, x2: 100, y1: at, y2: at });
  return h(
    "figure.panel.chart",
    h("figcaption", h("h3", chart.title), h("span.muted", hovered && formatTimeOfDay(hovered.at))),
    h(
      "div.scale",
      scaleLabels.map((text) => h("span", text)),
    ),
    h(
      "svg.plot",
      {
        viewBox: "0 0 100 100",
        preserveAspectRatio: "none",
        role: "img",
        "aria-label": chart.title,
      },
      [0, 50, 100].map(renderGridLine),
      renderSeries(chart, points, range, top).reverse(),
      hovered && h("line.pointer", { x1: hovered.x, x2: hovered.x, y1: 0, y2: 100 }),
    ),
    h("div.span", h("span", `${range.label} ago`), h("span", "now")),
    h(
      "ul.legend",
      chart.series.map((series, layer) =>
        h(
          `li.series-${layer}`,
          `${series.name} `,
          h("b", chart.format(displayed ? series.value(displayed) : null)),
        ),
      ),
    ),
  );
}

/** `pointer` is the pointer's horizontal position in the plots, from 0 to 100, or null. */
export function renderCharts(pipeline, range, now, pointer) {
  const points = pipeline.history
    .map((point) => ({ ...point, x: 100 - (now - Date.parse(point.at)) / (10 * range.seconds) }))
    .filter((point) => point.x >= 0);
  const hovered = pointer === null ? null : points.findLast((point) => point.x <= pointer);
  return h(
    "div.charts",
    CHARTS.map((chart) => renderChart(chart, points, range, hovered)),
  );
}
