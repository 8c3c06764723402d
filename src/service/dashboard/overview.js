import { h } from "./dom.js";
import {
  formatBytes,
  formatCompact,
  formatCountWithNoun,
  formatDuration,
  formatRelativeTime,
} from "./format.js";

export const renderBadge = (tone, text) => h(`span.badge.${tone}`, text);

export const renderFact = ([label, value]) => h("div", h("dt", label), h("dd", value));

export function summarizeHealth(pipelines) {
  for (const [health, label] of [
    ["failing", "failing"],
    ["warning", "with warnings"],
  ]) {
    const number = pipelines.filter((pipeline) => pipeline.health === health).length;
    if (number > 0)
      return [health, `${number} of ${formatCountWithNoun(pipelines.length, "pipeline")} ${label}`];
  }
  return ["healthy", `${formatCountWithNoun(pipelines.length, "pipeline")} healthy`];
}

function getMetrics(pipeline, now) {
  const next = ["Next run", formatRelativeTime(pipeline.next_run_at, now)];
  if (pipeline.command !== "sync") {
    return [
      ["Last run", formatRelativeTime(pipeline.last_run?.began_at, now)],
      ["Duration", formatDuration(pipeline.last_run?.seconds)],
      next,
    ];
  }
  return [
    ["Lag", formatDuration(pipeline.lag_seconds)],
    ["Log retained", formatBytes(pipeline.retained_bytes)],
    pipeline.next_run_at ? next : ["Changes", formatCompact(pipeline.changes)],
  ];
}

export function renderCard(pipeline, isSelected, now) {
  return h(
    `a.panel.card.${pipeline.health}`,
    { href: `#${encodeURIComponent(pipeline.name)}`, "aria-current": isSelected && "true" },
    h(
      "div.heading",
      h("h3", { title: pipeline.name }, pipeline.name),
      h("span.muted", pipeline.command),
      renderBadge(pipeline.health, pipeline.state),
    ),
    h("dl.figures", getMetrics(pipeline, now).map(renderFact)),
    pipeline.concern
      ? h("p.concern", pipeline.concern.split("\n")[0])
      : h("p.muted", `to ${pipeline.target}`),
  );
}
