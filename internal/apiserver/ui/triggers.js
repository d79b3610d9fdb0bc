// The routes, timers, queues and watches that call a function.

import { get, hasCode } from "./api.js";
import { h } from "./dom.js";
import { count } from "./format.js";
import { badge, card, inset, muted, output, table, when } from "./parts.js";

/** @import { Key, Name, Trigger } from "./types.js" */

// Each costs a request on every refresh.
const mostShown = 20;

/** @param {Trigger & Key} trigger */
function source({ kind, spec }) {
  if (kind === "route") return `${spec.methods?.join(", ") || "ANY"} ${spec.host ?? ""}${spec.path}`;
  return [spec.cron, spec.time_zone, spec.source, spec.topic, spec.prefix, spec.service].filter(Boolean).join(" ");
}

/** @param {Trigger} trigger */
function problem({ status }) {
  if (status?.problem) return output(status.problem);
  return status?.last_error && h("div", {}, muted("Latest error, ", when(status.last_error.time)), output(status.last_error.message));
}

/**
 * @param {Key} key
 * @param {AbortSignal} signal
 * @returns {Promise<(Trigger & Key)[]>} Nothing, if it has just been deleted.
 */
async function load(key, signal) {
  try {
    const plural = key.kind === "watch" ? "watches" : `${key.kind}s`;
    return [{ ...key, ...(await get([plural, key.name], { namespace: key.namespace }, signal)) }];
  } catch (error) {
    if (hasCode(error, "NotFound")) return [];
    throw error;
  }
}

/**
 * @param {Key[]} keys
 * @param {Name} target
 * @param {AbortSignal} signal
 */
export async function triggersCard(keys, { name }, signal) {
  if (!keys.length) {
    const example = `route "${name}" {\n  path     = "/${name}"\n  function = "${name}"\n}`;
    return card("Triggers", inset(muted("None, so only the API can call it. For a public path, add this to its spec and run bivy apply:"), h("pre", {}, example)));
  }
  const triggers = (await Promise.all(keys.slice(0, mostShown).map((key) => load(key, signal)))).flat();
  const rows = table(triggers, (trigger) => `${trigger.kind}/${trigger.name}`, [
    { title: "Name", cell: (trigger) => trigger.name },
    { title: "Kind", cell: (trigger) => muted(trigger.kind) },
    { title: "Source", cell: (trigger) => h("code", {}, source(trigger)) },
    { title: "State", cell: ({ status }) => badge(status?.state ?? "active") },
    { title: "Last call", cell: ({ status }) => (status?.last_delivery ? [`${status.last_delivery.status} `, muted(when(status.last_delivery.time))] : muted("–")) },
    { title: "Next run", cell: ({ status }) => muted(status?.next_runs ? when(status.next_runs[0]) : "–") },
  ], problem);
  const rest = keys.length - mostShown;
  return card("Triggers", rows, rest > 0 && h("footer", { class: "muted" }, `And ${count(rest)} more, which `, h("code", {}, `bivy status ${name}`), " lists."));
}
