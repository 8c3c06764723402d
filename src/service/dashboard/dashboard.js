import { renderDetails } from "./details.js";
import { h, update } from "./dom.js";
import { formatTimeOfDay } from "./format.js";
import { renderBadge, renderCard, summarizeHealth } from "./overview.js";

const POLL_MILLISECONDS = 2000;

const view = { range: "5m", opened: new Set(), filter: "", pointer: null, now: 0 };
let overview = null;
let selected = null;
let isDisconnected = false;
let requests = 0;

async function fetchJson(path) {
  // fetch() rejects a URL with credentials, which the page's own URL may contain.
  const url = new URL(path, location.origin + location.pathname);
  const response = await fetch(url, { signal: AbortSignal.timeout(10000) });
  if (!response.ok) throw new Error(response.statusText);
  return response.json();
}

function render() {
  const [tone, label] =
    isDisconnected || !overview ? ["failing", "no response"] : summarizeHealth(overview.pipelines);
  document.title = `${label} · tailrace`;
  const since = overview ? ` Showing the status as of ${formatTimeOfDay(overview.now)}.` : "";
  const page = h(
    isDisconnected ? "div.stale" : "div",
    { id: "page" },
    h(
      "header",
      h("img", { src: "icon.svg", alt: "" }),
      h("strong", "tailrace"),
      h("span.muted", overview?.version),
      renderBadge(tone, label),
    ),
    h(
      "p.notice.failing",
      { role: "alert", hidden: !isDisconnected && "" },
      `tailrace is not responding.${since}`,
    ),
    overview &&
      h(
        "main",
        h(
          "nav.cards",
          { "aria-label": "Pipelines" },
          overview.pipelines.map((each) => renderCard(each, each.name === selected.name, view.now)),
        ),
        renderDetails(selected, view),
      ),
  );
  update(document.getElementById("page"), page);
  const filter = document.querySelector("input");
  if (filter && filter.value !== view.filter) filter.value = view.filter;
}

async function refresh() {
  const request = ++requests;
  try {
    const all = await fetchJson("api/pipelines");
    const isNamed = (each) => `#${encodeURIComponent(each.name)}` === location.hash;
    const { name } = all.pipelines.find(isNamed) ?? all.pipelines[0];
    const one = await fetchJson(
      `api/pipeline?name=${encodeURIComponent(name)}&range=${view.range}`,
    );
    if (request !== requests) return;
    [overview, selected, isDisconnected, view.now] = [all, one, false, Date.parse(all.now)];
  } catch {
    isDisconnected = true;
  }
  render();
}

async function poll() {
  await refresh();
  setTimeout(poll, POLL_MILLISECONDS);
}

addEventListener("hashchange", () => {
  view.opened.clear();
  view.filter = "";
  refresh();
});

addEventListener("click", ({ target }) => {
  const { opens, range } = target.closest("button")?.dataset ?? {};
  if (opens && !view.opened.delete(opens)) view.opened.add(opens);
  if (opens) render();
  if (!range) return;
  view.range = range;
  refresh();
});

addEventListener("input", ({ target }) => {
  view.filter = target.value;
  render();
});

addEventListener("pointermove", ({ target, clientX }) => {
  const box = target.closest?.(".plot")?.getBoundingClientRect();
  const pointer = box ? Math.round((200 * (clientX - box.left)) / box.width) / 2 : null;
  if (pointer === view.pointer) return;
  view.pointer = pointer;
  render();
});

poll();
