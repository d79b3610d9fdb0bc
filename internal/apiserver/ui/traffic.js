// The four charts of recent calls.

import { newChart } from "./chart.js";
import { h } from "./dom.js";
import { count, counted, decimal, duration } from "./format.js";

/** @import { Summary, Traffic } from "./types.js" */

/**
 * @param {number} part
 * @param {Summary} summary
 */
const share = (part, { calls }) => (calls ? `${decimal((100 * part) / calls)}% of calls` : "no calls");

export function newTrafficCharts() {
  const rate = newChart("Rate", "good");
  const errors = newChart("Errors", "bad");
  const latency = newChart("Latency", "cool");
  const coldStarts = newChart("Cold starts", "warn");

  /** @param {Traffic} traffic */
  function show({ series, total }) {
    const times = series.map((point) => point.time);
    const seconds = (Date.parse(times[1]) - Date.parse(times[0])) / 1000;
    const at = (/** @type {number | undefined} */ index) => (index === undefined ? total : series[index]);
    const perSecond = (/** @type {number} */ value) => `${decimal(value)}/s`;
    // The last point is still filling, and would look like a drop.
    const rates = series.slice(0, -1).map((point) => point.calls / seconds);

    rate.show({
      times: times.slice(0, -1),
      layers: [{ shape: "area", values: rates }],
      label: perSecond,
      read: (index) => [perSecond(rates.at(index ?? -1) ?? 0), counted(at(index).calls, "call") + (index === undefined ? " in 5 min" : "")],
    });
    latency.show({
      times,
      layers: [
        { shape: "faint line", values: series.map((point) => point.p99_ms || undefined) },
        { shape: "line", values: series.map((point) => point.p50_ms || undefined) },
      ],
      label: duration,
      read: (index) => (at(index).p50_ms ? [duration(at(index).p50_ms), `p50 · p99 ${duration(at(index).p99_ms)}`] : ["–", "no calls"]),
    });
    for (const [chart, field] of /** @type {const} */ ([[errors, "errors"], [coldStarts, "cold_starts"]])) {
      chart.show({
        times,
        layers: [{ shape: "bars", values: series.map((point) => point[field]) }],
        label: count,
        read: (index) => [count(at(index)[field]), share(at(index)[field], at(index))],
      });
    }
  }

  return { show, element: h("div", { class: "charts" }, [rate, errors, latency, coldStarts].map((chart) => chart.element)) };
}
