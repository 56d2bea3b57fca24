// Memory over time: resident and mapped bytes by kind against their limits, the number of
// mappings, and the stacks that --heap has sampled.
import { doubtBadge, mappingDoubts } from "./certainty.js";
import { EVERYTHING, report, timeOf } from "./data.js";
import { button, el, fill, hideTooltip, onKeys, pairs, showTooltip, swatch } from "./dom.js";
import { formatBytes, formatClock, formatCount } from "./format.js";
import { bytesView } from "./mapped.js";
import { RESIDENT_KINDS, holdings, points } from "./memory-data.js";
import { clamp, sumOf } from "./numbers.js";
import { Plot, drawLayers, layersOf, themed } from "./plot.js";
import { memoryBySlice } from "./selection.js";
import { option, resetRange, state, update } from "./state.js";

/**
 * @typedef {import("./memory-data.js").Point} Point
 * @typedef {import("./dom.js").Child} Child
 * @typedef {{name: string, color: string, values: number[], isLimit?: boolean}} Line
 * @typedef {{layers: {color: string, values: number[]}[], lines: Line[], remark?: string}} Curves
 */

// A limit that is further above the peak would flatten the curves, and is only named.
const LIMIT_REACH = 8;

/**
 * Draws an axis of round values from 0 to beyond @peak, and returns where a value lies on it.
 * @param {Plot} plot
 * @param {number} peak
 * @param {2 | 10} base
 * @param {(value: number) => string} format
 */
function drawValueAxis(plot, peak, base, format) {
  const rough = Math.max(peak / Math.max((plot.bottom - plot.top) / 40, 2), 1);
  const power = base ** Math.floor(Math.log(rough) / Math.log(base));
  const step = power * ([1, 2, 5].find((factor) => factor * power >= rough) || 10);
  const yOf = (/** @type {number} */ value) =>
    plot.bottom - (value / Math.max(peak * 1.06, 1)) * (plot.bottom - plot.top);

  for (let value = 0; yOf(value) >= plot.top; value += step) {
    plot.context.fillStyle = themed("grid");
    plot.context.fillRect(plot.left, Math.round(yOf(value)), plot.right - plot.left, 1);
    plot.label(format(value), plot.left - 8, yOf(value), "right");
  }
  return yOf;
}

/**
 * @param {Plot} plot
 * @param {(slice: number) => Child[]} describe
 */
function addCursor(plot, describe) {
  let slice = 0;
  const point = (/** @type {number} */ at, /** @type {number} */ clientY) => {
    slice = clamp(at, state.first, state.end - 1);
    plot.mark(slice, slice + 1);
    showTooltip({ clientX: plot.band.getBoundingClientRect().right, clientY }, ...describe(slice));
  };
  const step = (/** @type {number} */ sign, /** @type {KeyboardEvent} */ event) =>
    point(
      slice + sign * (event.shiftKey ? 1 : Math.ceil((state.end - state.first) / 48)),
      plot.canvas.getBoundingClientRect().top,
    );
  const leave = () => {
    plot.band.hidden = true;
    hideTooltip();
  };

  plot.canvas.tabIndex = 0;
  plot.canvas.addEventListener("pointermove", (event) => {
    if (!event.buttons) point(Math.floor(plot.sliceAt(event)), event.clientY);
  });
  plot.canvas.addEventListener("pointerleave", leave);
  plot.canvas.addEventListener("blur", leave);
  onKeys(plot.canvas, {
    ArrowLeft: (event) => step(-1, event),
    ArrowRight: (event) => step(1, event),
    Home: (event) => step(-Infinity, event),
    End: (event) => step(Infinity, event),
  });
}

/**
 * @param {Plot} plot
 * @param {Line} line It has holes where its value is 0.
 * @param {(value: number) => number} yOf
 */
function drawLine(plot, { color, values, isLimit }, yOf) {
  const { context } = plot;
  const path = new Path2D();

  for (let slice = plot.first; slice < plot.end; slice++) {
    const [x, y] = [plot.xOfSlice(slice), yOf(values[slice])];
    if (!values[slice]) continue;
    if (slice > plot.first && values[slice - 1]) path.lineTo(x, y);
    else path.moveTo(x, y);
    path.lineTo(plot.xOfSlice(slice + 1), y);
  }
  context.save();
  context.strokeStyle = themed(color);
  context.lineWidth = 1.5;
  context.setLineDash(isLimit ? [6, 4] : []);
  context.stroke(path);
  context.restore();
}

/**
 * A card with a plot, whose curves can be switched off.
 * @param {string} name That of its option.
 * @param {string} title
 * @param {2 | 10} base Of its values: 2 for bytes.
 */
function chart(name, title, base) {
  const format = base === 2 ? formatBytes : formatCount;
  const plot = new Plot(`${title}, over time`, 64);
  const [heading, legend] = [el("h2", {}), el("span", { class: "legend" })];
  const hidden = () => option(`${name}.hide`).split(",").filter(Boolean);
  /** @type {Curves} */
  let shown = { layers: [], lines: [] };
  const totalAt = (/** @type {number} */ slice) =>
    sumOf(shown.layers, ({ values }) => values[slice]);
  const keys = () => [
    ...shown.layers.map((each) => ({ ...each, name: each.color })),
    ...shown.lines,
  ];

  /** @param {number} slice */
  function describe(slice) {
    /** @type {[Child, Child][]} */
    const rows = keys().map((key) => [
      el("span", {}, swatch(key.color), key.name),
      key.values[slice] > 0 && format(key.values[slice]),
    ]);
    return [
      el(
        "h3",
        {},
        formatClock(timeOf(slice)),
        doubtBadge(mappingDoubts({ first: slice, end: slice + 1 })),
      ),
      pairs([["in all", shown.layers.length > 1 && format(totalAt(slice))], ...rows]),
    ];
  }

  /** @param {Line} key */
  function chip(key) {
    const toggle = () => {
      const others = hidden().filter((each) => each !== key.name);
      const names = hidden().includes(key.name) ? others : [...others, key.name];
      update({ options: { [`${name}.hide`]: names.join() } });
    };
    return button({ class: "chip" }, toggle, swatch(key.color), key.name);
  }

  function drawLegend() {
    const all = keys().length > 1 ? keys() : [];
    if (legend.textContent !== all.map((key) => key.name).join("")) fill(legend, ...all.map(chip));
    for (const each of legend.children)
      each.setAttribute("aria-pressed", String(!hidden().includes(String(each.textContent))));
  }

  /** @param {Curves} curves */
  function draw({ layers: allLayers, lines: allLines, remark }) {
    const exists = (/** @type {{values: number[]}} */ { values }) => values.some(Boolean);
    const peakOf = (/** @type {number[]} */ values) =>
      Math.max(...values.slice(state.first, state.end));
    shown = { layers: allLayers.filter(exists), lines: allLines.filter(exists) };
    const layers = shown.layers.filter(({ color }) => !hidden().includes(color));
    const lines = shown.lines.filter((line) => !hidden().includes(line.name));
    const peak = Math.max(
      peakOf(
        Array.from({ length: report.slices }, (_, i) => sumOf(layers, ({ values }) => values[i])),
      ),
      ...lines.map(({ values, isLimit }) => (isLimit ? 0 : peakOf(values))),
    );
    const near = lines.filter(({ values }) => peakOf(values) <= LIMIT_REACH * peak);
    const limit = shown.lines.find(({ isLimit, values }) => isLimit && peakOf(values));

    fill(
      heading,
      title,
      el("small", {}, limit ? `${limit.name}: ${format(peakOf(limit.values))}` : remark || ""),
      doubtBadge(mappingDoubts()),
    );
    drawLegend();
    plot.begin(state.first, state.end);
    plot.drawTimeAxis();
    const top = Math.max(peak, ...near.map(({ values }) => peakOf(values)));
    const yOf = drawValueAxis(plot, top, base, format);
    drawLayers(plot, layers, yOf);
    for (const line of near) drawLine(plot, line, yOf);
    plot.drawGaps(false);
  }

  addCursor(plot, describe);
  plot.canvas.addEventListener("dblclick", resetRange);
  const toolbar = el("div", { class: "toolbar" }, heading, legend);
  return { element: el("section", { id: name, class: "card chart" }, toolbar, plot.element), draw };
}

/** @param {(Point | null)[]} memory */
function curvesOf(memory) {
  /** @type {(name: string, color: string, valueOf: (point: Point) => number) => Line} */
  const line = (name, color, valueOf) => ({
    name,
    color,
    values: memory.map((point) => (point ? valueOf(point) : 0)),
    isLimit: color === "limit" || color === "room",
  });
  const isBetweenReadings = (/** @type {Point} */ point) =>
    point.highWater > 1.05 * sumOf(point.resident, Number);
  const hasLimits = state.subject === EVERYTHING && points.some(({ cgroupLimit }) => cgroupLimit);

  return {
    resident: {
      layers: layersOf(memory, "resident", RESIDENT_KINDS),
      lines: [
        line("swapped", "swap", (point) => point.swap),
        line("brief peak", "text", (point) => (isBetweenReadings(point) ? point.highWater : 0)),
        line("cgroup's limit", "limit", (point) => point.cgroupLimit),
        line("left by others", "room", ({ cgroupLimit, others }) =>
          others > cgroupLimit / 50 ? Math.max(cgroupLimit - others, 0) : 0,
        ),
      ],
      remark: hasLimits ? "choose a process to see its limit" : "",
    },
    mapped: {
      layers: layersOf(memory, "bytes", report.kinds),
      lines: [line("RLIMIT_AS", "limit", (point) => point.addressLimit)],
    },
    mappings: { layers: [], lines: [line("mappings", "accent", (point) => point.mappings)] },
  };
}

/** @returns {import("./state.js").View} */
export function memoryView() {
  const resident =
    points.some((point) => point.resident.some(Boolean)) && chart("resident", "Resident memory", 2);
  const heap = holdings.some(({ isBlocks }) => isBlocks) && bytesView("heap");
  const mapped = chart("kinds", "Mapped bytes", 2);
  const mappings = chart("mappings", "Mappings", 10);
  const cards = [resident, heap, mapped, mappings].map((card) => card && card.element);

  return {
    element: el("div", { class: "memory" }, ...cards),
    draw() {
      const curves = curvesOf(memoryBySlice());
      if (heap) heap.draw();
      if (resident) resident.draw(curves.resident);
      mapped.draw(curves.mapped);
      mappings.draw(curves.mappings);
    },
    doubts: () => [...mappingDoubts(), ...(heap ? heap.doubts() : [])],
  };
}
