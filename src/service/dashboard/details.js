import { RANGES, renderCharts } from "./charts.js";
import { h } from "./dom.js";
import {
  formatCompact,
  formatCount,
  formatCountWithNoun,
  formatDateTime,
  formatDuration,
  formatRelativeTime,
} from "./format.js";
import { renderBadge, renderFact } from "./overview.js";

const MAX_TABLES = 100;
const TONES = {
  following: "healthy",
  done: "healthy",
  copying: "busy",
  reading: "busy",
  "set-aside": "warning",
  incomplete: "warning",
  failed: "failing",
};

const renderState = (name) => renderBadge(TONES[name] ?? "quiet", name.replace("-", " "));

const renderSection = (title, aside, ...content) =>
  h("section", h("div.heading", h("h2", title), aside), content);

/** A column is [title, cell, class]. `more` returns a row's expandable content, if any. */
function renderGrid(name, columns, rows, view, { id, more } = {}) {
  const line = (row) => {
    const key = more?.(row) && JSON.stringify([name, id(row)]);
    const open = key && view.opened.has(key);
    const cells = columns.map(([title, cell, kind = "text"], index) =>
      h(
        `td.${kind}`,
        { "data-title": title },
        index === 0 && key
          ? h("button.opener", { "data-opens": key, "aria-expanded": String(open) }, cell(row))
          : cell(row),
      ),
    );
    return [h("tr", cells), open && h("tr.more", h("td", { colspan: columns.length }, more(row)))];
  };
  const head = columns.map(([title, , kind = "text"]) => h(`th.${kind}`, { scope: "col" }, title));
  return h(
    `div.panel.grid.${name}`,
    h("table", h("thead", h("tr", head)), h("tbody", rows.map(line))),
  );
}

function renderRowsCopied(table) {
  const isInProgress = TONES[table.state] === "busy";
  if (!isInProgress || !(table.rows_estimated > table.rows_copied))
    return formatCount(table.rows_copied);
  return [
    `${formatCompact(table.rows_copied)} of about ${formatCompact(table.rows_estimated)}`,
    h("progress", { value: table.rows_copied, max: table.rows_estimated }),
  ];
}

function renderPlan(table) {
  if (table.plan.length === 0 && !table.reason) return null;
  const choice = (line) => [
    h("dt", line.subject),
    h("dd", h("b", line.choice), " ", h("span.muted", line.reason)),
  ];
  return [
    table.reason && h("p.notice.warning", table.reason),
    h(
      "dl.facts",
      choice({ subject: "target", choice: table.target }),
      table.plan.map(choice),
      table.modes_used.length > 0 &&
        choice({ subject: "modes used", choice: table.modes_used.join(", ") }),
    ),
    table.notes.map((note) => h("p.muted", note)),
  ];
}

function renderTables(pipeline, view) {
  const getChoice = (table, subject) => table.plan.find((line) => line.subject === subject)?.choice;
  const summary = (table) =>
    [getChoice(table, "strategy"), getChoice(table, "send mode")].filter(Boolean).join(", ") || "–";
  const ratio = (table) => (table.collapse_ratio ? `${table.collapse_ratio.toFixed(1)} : 1` : "–");
  const columns = [
    ["Table", (table) => table.source],
    ["State", (table) => renderState(table.state)],
    pipeline.command !== "verify" && ["Plan", summary],
    [pipeline.command === "sync" ? "Rows copied" : "Rows read", renderRowsCopied, "number"],
    ["Changes", (table) => formatCount(table.changes_read), "number"],
    ["Collapse", ratio, "number"],
    ["Fallbacks", (table) => formatCount(table.fallbacks), "number"],
  ]
    .slice(0, pipeline.command === "sync" ? 7 : 4)
    .filter(Boolean);
  const getSortPriority = (table) => ["busy", "warning"].indexOf(TONES[table.state]);
  const rows = pipeline.tables
    .filter((table) => table.source.toLowerCase().includes(view.filter.toLowerCase()))
    .sort((left, right) => getSortPriority(right) - getSortPriority(left));
  const hidden = pipeline.tables.length - Math.min(rows.length, MAX_TABLES);
  return renderSection(
    "Tables",
    h("input", { type: "search", placeholder: "Filter", "aria-label": "Filter the tables" }),
    renderGrid("tables", columns, rows.slice(0, MAX_TABLES), view, {
      id: (table) => table.source,
      more: renderPlan,
    }),
    hidden > 0 &&
      h("p.muted", `${formatCountWithNoun(hidden, "more table")}; use the filter to find them.`),
  );
}

function renderRejects(pipeline, view) {
  const rows = pipeline.rejected_rows;
  const columns = [
    ["Table", (row) => row.table || "–"],
    ["Row", (row) => row.key || "–"],
    ["Change", (row) => row.operation, "word"],
    ["Reason", (row) => (row.column ? `column ${row.column}: ${row.message}` : row.message)],
    ["When", (row) => formatRelativeTime(row.rejected_at, view.now), "number"],
  ];
  const part = rows.length < pipeline.rejects ? `the first ${rows.length} of ` : "";
  return renderSection(
    "Rejected rows",
    h(
      "span.muted",
      `${part}${formatCountWithNoun(pipeline.rejects, "row")}; retry with `,
      h("code", "tailrace rejects --retry"),
    ),
    renderGrid("rejects", columns, rows, view),
  );
}

function renderRuns(pipeline, view) {
  const upcoming = pipeline.next_runs.map((time) => ({ began_at: time, result: "scheduled" }));
  const columns = [
    ["Start", (run) => formatDateTime(run.began_at, pipeline.time_zone ?? undefined), "word"],
    ["Result", (run) => renderState(run.result)],
    ["Summary", (run) => run.summary ?? formatRelativeTime(run.began_at, view.now)],
    ["Duration", (run) => formatDuration(run.seconds || null), "number"],
  ];
  const output = (run) => {
    const errors = (run.errors ?? []).map((error) =>
      [error.table, error.key, error.message, error.fix].filter(Boolean).join(": "),
    );
    const text = [run.report, ...errors].filter(Boolean).join("\n");
    return text && h("pre", text);
  };
  return renderSection(
    "Runs",
    pipeline.schedule && h("span.muted", h("code", pipeline.schedule), ` in ${pipeline.time_zone}`),
    renderGrid("runs", columns, [...upcoming.reverse(), ...pipeline.runs], view, {
      id: (run) => run.began_at,
      more: output,
    }),
  );
}

function renderActivity(pipeline, view) {
  const button = ([name, range]) =>
    h("button", { "data-range": name, "aria-pressed": String(name === view.range) }, range.label);
  return renderSection(
    "Activity",
    h("div.switch", Object.entries(RANGES).map(button)),
    renderCharts(pipeline, RANGES[view.range], view.now, view.pointer),
  );
}

export function renderDetails(pipeline, view) {
  const facts = [
    ["Source", pipeline.source],
    ["Target", pipeline.target],
    ["Position", pipeline.position],
    ["Restarts", pipeline.restarts > 0 && formatCount(pipeline.restarts)],
  ].filter(([, value]) => value);
  // Hidden sections keep their DOM position, so toggling one does not move the focus in another.
  const part = (shown, make) => (shown ? make(pipeline, view) : h("section", { hidden: "" }));
  return h(
    "article",
    h("div.heading", h("h1", pipeline.name), renderBadge(pipeline.health, pipeline.state)),
    h("dl.facts.ends", facts.map(renderFact)),
    h(`p.notice.${pipeline.health}`, { hidden: !pipeline.concern && "" }, pipeline.concern),
    part(pipeline.command === "sync", renderActivity),
    part(pipeline.tables.length > 0, renderTables),
    part(pipeline.rejected_rows.length > 0, renderRejects),
    part(pipeline.runs.length + pipeline.next_runs.length > 0, renderRuns),
  );
}
