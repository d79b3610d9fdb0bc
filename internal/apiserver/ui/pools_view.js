import { get } from "./api.js";
import { h, show } from "./dom.js";
import { counted } from "./format.js";
import { newList, pageSize } from "./list.js";
import { badge, countColumn, empty, incomplete, namespacePrefix, output, table } from "./parts.js";

/** @import { Pool, Status, View } from "./types.js" */

/** @param {Pool} pool */
function stateOf(pool) {
  if (pool.problem) return "failing";
  if (pool.starting) return "starting";
  return pool.allocations ? "ready" : "idle";
}

/** @param {Pool[]} pools */
function poolTable(pools) {
  return table(pools, (pool) => `${pool.namespace}/${pool.environment}`, [
    { title: "Environment", cell: (pool) => [namespacePrefix(pool.namespace), pool.environment] },
    { title: "State", cell: (pool) => badge(stateOf(pool)) },
    countColumn("Pool size", (pool) => pool.size),
    countColumn("Ready", (pool) => pool.ready),
    countColumn("Starting", (pool) => pool.starting),
    countColumn("Allocations", (pool) => pool.allocations),
    countColumn("Instances", (pool) => pool.instances),
  ], (pool) => pool.problem && output(pool.problem));
}

/** @param {{filter: string, search: string}} query */
function nothing({ filter, search }) {
  if (search) return empty("No match", `No environment here has “${search}” in its name.`);
  if (filter === "failing") return empty("No problems", "No pool is failing to start its allocations.");
  return empty("No pools yet", "An environment's pool starts when a function first uses it:", "bivy init python hello", "bivy apply hello");
}

/**
 * @param {string} namespace
 * @returns {View}
 */
export function poolsView(namespace) {
  const summary = h("p", { class: "muted" });
  const problems = h("div", { class: "stack" });
  const list = newList("pools", { all: "All", failing: "Failing" });

  /** @param {AbortSignal} signal */
  async function refresh(signal) {
    const query = list.query();
    /** @type {Status} */
    const status = await get(["status"], { namespace }, signal);
    const allocations = status.pools.reduce((sum, pool) => sum + pool.allocations, 0);
    show(summary, `${counted(status.pools.length, "pool")} · ${counted(allocations, "allocation")}`);
    show(problems, incomplete(status.problems));
    const found = status.pools.filter((pool) => pool.environment.toLowerCase().includes(query.search) && (query.filter === "all" || pool.problem));
    const start = Number(query.after) || 0;
    const end = start + pageSize;
    list.showPage(found.length ? poolTable(found.slice(start, end)) : nothing(query), end < found.length ? String(end) : undefined);
  }

  const heading = h("div", { class: "heading" }, h("h1", {}, "Pools"), summary);
  return { title: "Pools", refresh, element: h("div", { class: "stack" }, heading, problems, list.element) };
}
