import { get } from "./api.js";
import { newCallPanel } from "./call_panel.js";
import { h, show } from "./dom.js";
import { setting } from "./format.js";
import { stateOf } from "./functions_view.js";
import { newLogPanel } from "./log_panel.js";
import { badge, card, facts, incomplete, inset, muted, notice, output, table, when } from "./parts.js";
import { linkTo } from "./place.js";
import { newTrafficCharts } from "./traffic.js";
import { triggersCard } from "./triggers.js";

/** @import { Func, Instance, Name, Report, Status, View } from "./types.js" */

/** @param {Func} stored */
function settings({ metadata: { namespace }, spec, status }) {
  return facts([
    ["Namespace", namespace],
    ["Environment", status?.versions?.at(-1)?.environment],
    ["Package", h("a", { href: linkTo("builds", { namespace, name: spec.package }) }, spec.package)],
    ["Entrypoint", spec.entrypoint],
    ["Scaling", `${spec.scaling.min} to ${spec.scaling.max} instances`],
    ["Concurrency", spec.scaling.concurrency],
    ["Timeout", setting(spec.timeout)],
    ["Idle timeout", setting(spec.scaling.idle_timeout)],
  ]);
}

/** @param {Report} report */
function troubles({ function: { metadata, spec }, build, build_error, last_error, last_failed_call: call, traffic }) {
  const buildLink = h("p", {}, h("a", { href: linkTo("builds", { namespace: metadata.namespace, name: spec.package }) }, "See the build's log"));
  return [
    incomplete(traffic.problems),
    build === "failed" && notice("bad", "The build failed", output(build_error ?? ""), buildLink),
    (build === "pending" || build === "running") && notice("warn", `A build is ${build}`, buildLink),
    last_error && notice("bad", "Latest error", output(last_error.message), muted(when(last_error.time))),
    call && notice("warn", "Last failed call", output(call.message), muted(when(call.time), ` · status ${call.status} · request ${call.request_id}`)),
  ];
}

/** @param {Func} stored */
function versionsCard({ status }) {
  const versions = (status?.versions ?? []).toReversed();
  if (!versions.length) return card("Versions", inset(muted("None yet. The first is made once the package's code is ready.")));
  return card("Versions", table(versions, (version) => String(version.number), [
    { title: "Version", cell: (version) => `v${version.number}` },
    { title: "State", cell: (version) => [version.number === status?.live && badge("live"), " ", badge(version.state)] },
    { title: "Environment", cell: (version) => version.environment },
    { title: "Created", cell: (version) => muted(when(version.created_at)) },
  ], (version) => version.error && output(version.error)));
}

/**
 * @param {Instance[]} instances
 * @param {string | undefined} nomad
 */
function instancesCard(instances, nomad) {
  if (!instances.length) return card("Instances", inset(muted("None is running. The next call starts one.")));
  const allocation = (/** @type {Instance} */ { allocation_id: id }) => {
    const short = h("code", {}, id.slice(0, 8));
    const href = `${nomad}/ui/allocations/${encodeURIComponent(id)}`;
    return nomad ? h("a", { href, target: "_blank", rel: "noreferrer", title: "Open in Nomad" }, short, " ↗") : short;
  };
  return card("Instances", table(instances, (instance) => instance.id, [
    { title: "Instance", cell: (instance) => h("code", { title: instance.address }, instance.id.slice(-8)) },
    { title: "Version", cell: (instance) => `v${instance.version}` },
    { title: "State", cell: (instance) => badge(instance.state) },
    { title: "Allocation", cell: allocation },
    { title: "Started", cell: (instance) => muted(when(instance.started_at)) },
  ]));
}

/**
 * @param {Name} id
 * @returns {View}
 */
export function functionView(id) {
  const { namespace, name } = id;
  const state = h("span");
  const overview = h("div", { class: "stack" });
  const details = h("div", { class: "stack" });
  const charts = newTrafficCharts();
  const caller = newCallPanel(id);
  const log = newLogPanel(id);
  /** @type {Status | undefined} */
  let status;

  /** @param {AbortSignal} signal */
  async function refresh(signal) {
    /** @type {Report} */
    const report = await get(["functions", name, "status"], { namespace }, signal);
    status ??= await get(["status"], { namespace }, signal);
    const triggers = await triggersCard(report.triggers, id, signal);
    show(state, stateOf(report.function));
    show(overview, settings(report.function), troubles(report));
    charts.show(report.traffic);
    caller.showVersions(report.function.status?.versions ?? []);
    show(details, triggers, h("div", { class: "columns" }, instancesCard(report.instances ?? [], status?.nomad_ui), versionsCard(report.function)));
  }

  const element = h("div", { class: "stack" },
    h("div", { class: "row" }, h("h1", {}, name), state),
    overview, charts.element, h("div", { class: "columns" }, caller.element, log.element), details);
  return { title: name, element, refresh, follow: log.follow };
}
