import { get } from "./api.js";
import { h, show } from "./dom.js";
import { counted, duration } from "./format.js";
import { newList, pageSize } from "./list.js";
import { badge, countColumn, empty, incomplete, keyOf, muted, objectLink, table, when } from "./parts.js";
import { newTrafficCharts } from "./traffic.js";

/** @import { Child } from "./dom.js" */
/** @import { Column } from "./parts.js" */
/** @import { Func, FunctionTraffic, Name, Page, Status, Traffic, View } from "./types.js" */
/** @typedef {{id: Name, calls?: FunctionTraffic, stored?: Func}} Row */

/** @type {Column<Row>} */
const nameColumn = { title: "Function", cell: (row) => objectLink("functions", row.id) };

/** @type {Column<Row>[]} */
const storedColumns = [
  { title: "State", cell: (row) => row.stored && stateOf(row.stored) },
  { title: "Environment", cell: (row) => muted(row.stored?.status?.versions?.at(-1)?.environment ?? "–") },
];

/** @type {Column<Row>} */
const failureColumn = {
  title: "Last failed call",
  cell: ({ calls }) => (calls?.last_failed_call ? [`${calls.last_failed_call.status} `, muted(when(calls.last_failed_call.time))] : muted("–")),
};

/** @type {Column<Row>[]} */
const trafficColumns = [
  countColumn("Calls in 5 min", (row) => row.calls?.calls),
  countColumn("Errors", (row) => row.calls?.errors, "bad"),
  { title: "p50", numeric: true, cell: ({ calls }) => (calls?.p50_ms ? duration(calls.p50_ms) : muted("–")) },
  { title: "p99", numeric: true, cell: ({ calls }) => (calls?.p99_ms ? duration(calls.p99_ms) : muted("–")) },
  countColumn("Cold starts", (row) => row.calls?.cold_starts),
];

/**
 * @param {Func} stored
 * @returns {Child[]}
 */
export function stateOf({ status }) {
  const newest = status?.versions?.at(-1);
  const failed = newest?.state === "failed" && badge(`v${newest.number} failed`, "bad");
  const live = status?.live && !(failed && newest?.number === status.live) ? badge(`v${status.live} live`, "good") : false;
  return live || failed ? [live, " ", failed] : [badge("not live", "warn")];
}

/**
 * @param {Page<Func>} page
 * @param {FunctionTraffic[]} called
 */
function storedPage(page, called) {
  const calls = new Map(called.map((item) => [keyOf(item), item]));
  const rows = page.items.map((stored) => ({ id: stored.metadata, stored, calls: calls.get(keyOf(stored.metadata)) }));
  return { rows, next: page.next, columns: [nameColumn, ...storedColumns, ...trafficColumns] };
}

/**
 * @param {FunctionTraffic[]} called Busiest first.
 * @param {{filter: string, search: string, after?: string}} query
 */
function calledPage(called, { filter, search, after }) {
  let found = called.filter((item) => item.name.toLowerCase().includes(search));
  if (filter === "errors") found = found.filter((item) => item.errors).sort((a, b) => b.errors - a.errors);
  const start = Number(after) || 0;
  const end = start + pageSize;
  const rows = found.slice(start, end).map((calls) => ({ id: calls, calls }));
  return { rows, next: end < found.length ? String(end) : undefined, columns: [nameColumn, failureColumn, ...trafficColumns] };
}

/** @param {{filter: string, search: string, after?: string}} query */
function nothing({ filter, search, after }) {
  if (after) return empty("Nothing on this page", "The list has become shorter.");
  if (search) return empty("No match", `No function here has “${search}” in its name.`);
  if (filter === "errors") return empty("No errors", "No call has failed in the last five minutes.");
  if (filter === "busiest") return empty("No recent calls", "Functions appear here for five minutes after a call.", "bivy invoke NAME");
  return empty("No functions yet", "Write a starter, deploy it and call it:", "bivy init python hello", "bivy apply hello", "bivy invoke hello");
}

/**
 * @param {string} namespace
 * @returns {View}
 */
export function functionsView(namespace) {
  const summary = h("p", { class: "muted" });
  const problems = h("div", { class: "stack" });
  const charts = newTrafficCharts();
  const list = newList("functions", { all: "All", busiest: "Busiest", errors: "With errors" });

  /** @param {AbortSignal} signal */
  async function refresh(signal) {
    const query = list.query();
    /** @type {[Status, Traffic, Page<Func> | false]} */
    const [status, traffic, stored] = await Promise.all([
      get(["status"], { namespace }, signal),
      get(["traffic"], { namespace }, signal),
      query.filter === "all" && get(["functions"], { namespace, limit: pageSize, search: query.search, after: query.after }, signal),
    ]);
    const called = traffic.functions ?? [];
    const instances = status.pools.reduce((sum, pool) => sum + pool.instances, 0);
    show(summary, `${counted(status.objects.function, "function")} · ${counted(instances, "instance")}`);
    show(problems, incomplete([...(status.problems ?? []), ...(traffic.problems ?? [])]));
    charts.show(traffic);
    /** @type {{rows: Row[], next?: string, columns: Column<Row>[]}} */
    const { rows, next, columns } = stored ? storedPage(stored, called) : calledPage(called, query);
    list.showPage(rows.length ? table(rows, (row) => keyOf(row.id), columns) : nothing(query), next);
  }

  const heading = h("div", { class: "heading" }, h("h1", {}, "Functions"), summary);
  return { title: "Functions", refresh, element: h("div", { class: "stack" }, heading, problems, charts.element, list.element) };
}
