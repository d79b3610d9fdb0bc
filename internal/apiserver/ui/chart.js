// One chart over time. The pointer or the arrow keys pick a point to read.

import { h, show, svg } from "./dom.js";
import { clock } from "./format.js";

/**
 * @typedef {(number | undefined)[]} Values A gap is undefined.
 * @typedef {object} Plot
 * @property {string[]} times
 * @property {{shape: "area" | "line" | "faint line" | "bars", values: Values}[]} layers
 * @property {(value: number) => string} label
 * @property {(index: number | undefined) => [string, string]} read The figure and its remark, for a point or for the whole.
 */

// A point is 1 wide. The drawing is stretched to fit, and its strokes are not.
const height = 100;

/** @param {number} highest */
function roundUp(highest) {
  if (highest <= 0) return 1;
  const power = 10 ** Math.floor(Math.log10(highest));
  return power * ([1, 2, 3, 4, 5, 6, 8].find((step) => step * power >= highest) ?? 10);
}

/**
 * @param {Plot["layers"][number]} layer
 * @param {number} top
 */
function draw({ shape, values }, top) {
  const ys = values.map((value) => (value === undefined ? undefined : (height * (1 - value / top)).toFixed(1)));
  const path = (/** @type {string} */ name, /** @type {(y: string, i: number) => string} */ piece) =>
    svg("path", { class: name, d: ys.map((y, i) => (y === undefined ? "" : piece(y, i))).join("") });
  if (shape === "bars") return [path("bars", (y, i) => (values[i] ? `M${i + 0.15} ${height}V${y}h.7V${height}z` : ""))];
  // The short stroke shows a point that has no neighbours.
  const line = path(shape === "area" ? "line" : shape, (y, i) => (ys[i - 1] === undefined ? `M${i + 0.4} ${y}h.2` : `L${i + 0.5} ${y}`));
  if (shape !== "area") return [line];
  const area = path("area", (y, i) =>
    `${ys[i - 1] === undefined ? `M${i + 0.5} ${height}` : ""}L${i + 0.5} ${y}${ys[i + 1] === undefined ? `V${height}z` : ""}`);
  return [area, line];
}

/**
 * @param {string} title
 * @param {string} tone
 */
export function newChart(title, tone) {
  /** @type {Plot} */
  let plot = { times: [], layers: [], label: () => "\u00a0", read: () => ["–", ""] };
  /** @type {number | undefined} */
  let picked;
  const element = h("figure", { class: `card chart ${tone}`, tabindex: 0, "aria-label": `${title}. The arrow keys read single points.` });

  function render() {
    const { times, layers } = plot;
    const width = times.length || 1;
    const top = roundUp(Math.max(0, ...layers.flatMap((layer) => layer.values.map((value) => value ?? 0))));
    const [figure, remark] = plot.read(picked);
    show(element,
      h("h2", {}, title, picked !== undefined && ` at ${clock(times[picked])}`),
      h("p", { "aria-live": picked === undefined ? "off" : "polite" }, h("strong", {}, figure), " ", h("span", {}, remark)),
      h("div", { class: "axis" }, plot.label(top)),
      svg("svg", { viewBox: `0 0 ${width} ${height}`, preserveAspectRatio: "none", "aria-hidden": "true" },
        svg("path", { class: "grid", d: [0, height / 2, height].map((y) => `M0 ${y}H${width}`).join("") }),
        layers.flatMap((layer) => draw(layer, top)),
        picked !== undefined && svg("path", { class: "cursor", d: `M${picked + 0.5} 0V${height}` })),
      h("div", { class: "axis" }, h("span", {}, "5 min ago"), h("span", {}, "now")));
  }

  /** @param {number | undefined} index */
  function pick(index) {
    picked = index === undefined || !plot.times.length ? undefined : Math.max(0, Math.min(plot.times.length - 1, index));
    render();
  }

  element.addEventListener("pointermove", (event) => {
    const box = element.querySelector("svg")?.getBoundingClientRect();
    if (box) pick(Math.floor((plot.times.length * (event.clientX - box.left)) / box.width));
  });
  element.addEventListener("pointerleave", () => pick(undefined));
  element.addEventListener("blur", () => pick(undefined));
  element.addEventListener("keydown", (event) => {
    const from = picked ?? plot.times.length;
    /** @type {Record<string, number | undefined>} */
    const moves = { ArrowLeft: from - 1, ArrowRight: from + 1, Escape: undefined };
    if (!Object.hasOwn(moves, event.key) || event.altKey || event.metaKey) return;
    event.preventDefault();
    pick(moves[event.key]);
  });
  render();

  return {
    element,
    /** @param {Plot} newPlot */
    show(newPlot) {
      plot = newPlot;
      pick(picked);
    },
  };
}
