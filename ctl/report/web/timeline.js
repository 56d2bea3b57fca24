// The strip above every view: the whole report at a glance, and the chosen time range within it.
import { cpu, report, timeOf } from "./data.js";
import { deathMarks } from "./deaths.js";
import { button, byId, el, fill, onKeys } from "./dom.js";
import { formatClock, formatSpan } from "./format.js";
import { RESIDENT_KINDS, points } from "./memory-data.js";
import { sumOf } from "./numbers.js";
import { Plot, drawLayers, layersOf } from "./plot.js";
import { cpuBySlice, memoryBySlice } from "./selection.js";
import { isWholeRange, resetRange, state, update } from "./state.js";

const TRACK_GAP = 5;

/**
 * @param {Plot} plot
 * @param {"first" | "end"} side
 */
function rangeHandle(plot, side) {
  const handle = el("div", {
    id: `range-${side}`,
    class: "handle",
    role: "slider",
    tabindex: "0",
    "aria-label": side === "first" ? "Start of the range" : "End of the range",
    "aria-valuemin": "0",
    "aria-valuemax": String(report.slices),
  });
  const moveTo = (/** @type {number} */ slice) =>
    update(side === "first" ? { first: Math.min(slice, state.end - 1) } : { end: slice }, true);
  const stride = (/** @type {KeyboardEvent} */ event) =>
    event.shiftKey ? 1 : Math.ceil(report.slices / 48);

  onKeys(handle, {
    ArrowLeft: (event) => moveTo(state[side] - stride(event)),
    ArrowRight: (event) => moveTo(state[side] + stride(event)),
    Home: () => moveTo(0),
    End: () => moveTo(report.slices),
  });
  handle.addEventListener("pointerdown", (event) => handle.setPointerCapture(event.pointerId));
  handle.addEventListener("pointermove", (event) => {
    if (handle.hasPointerCapture(event.pointerId)) moveTo(Math.round(plot.sliceAt(event)));
  });
  return handle;
}

/** @param {Plot} plot */
function drawTracks(plot) {
  const memory = memoryBySlice();
  const tracks = [
    points.length > 0 && { name: "Mapped", layers: layersOf(memory, "bytes", report.kinds) },
    points.some(({ resident }) => resident.some(Boolean)) && {
      name: "Resident",
      layers: layersOf(memory, "resident", RESIDENT_KINDS),
    },
    cpu.rows.length > 0 && {
      name: "CPU",
      layers: [{ color: "cpu", values: smoothed(cpuBySlice()) }],
    },
  ].flatMap((track) => (track ? [track] : []));
  const height = (plot.bottom - plot.top + TRACK_GAP) / tracks.length - TRACK_GAP;

  tracks.forEach(({ name, layers }, i) => {
    const floor = plot.top + i * (height + TRACK_GAP) + height;
    const peak = Math.max(
      ...memory.map((_, slice) => sumOf(layers, ({ values }) => values[slice])),
    );
    drawLayers(plot, layers, (value) => floor - (value / (peak || 1)) * height);
    plot.label(name, plot.left - 10, floor - height / 2, "right");
  });
}

/**
 * A slice can be shorter than the time between two samples, which would draw a comb.
 * @param {number[]} values
 */
function smoothed(values) {
  const reach = Math.min(Math.ceil(30000 / Math.max(timeOf(1), 1)) - 1, 24);
  return values.map((_, slice) => {
    let [sum, weights] = [0, 0];
    for (let i = Math.max(slice - reach, 0); i <= Math.min(slice + reach, values.length - 1); i++) {
      const weight = reach + 1 - Math.abs(i - slice);
      sum += weight * values[i];
      weights += weight;
    }
    return sum / weights;
  });
}

/** Returns the function that draws it. */
export function setUpTimeline() {
  const plot = new Plot("Memory and CPU time. Drag to choose a time range.", 64);
  const handles = { first: rangeHandle(plot, "first"), end: rangeHandle(plot, "end") };
  const shades = [el("div", { class: "shade" }), el("div", { class: "shade" })];
  const text = el("span", { id: "range-text", "aria-live": "polite" });
  const reset = button(
    { id: "range-reset", title: "The whole time range (0)" },
    resetRange,
    "Reset",
  );
  const deaths = el("div", {});

  plot.canvas.addEventListener("dblclick", resetRange);
  plot.element.append(...shades, handles.first, handles.end, deaths);
  byId("timeline").append(plot.element);
  fill(byId("range"), text, reset);

  return () => {
    const [since, until] = [timeOf(state.first), timeOf(state.end)];
    plot.begin(0, report.slices);
    plot.drawTimeAxis();
    drawTracks(plot);
    plot.drawGaps(true);
    fill(deaths, ...deathMarks((time) => plot.xOfTime(time)));

    for (const side of /** @type {("first" | "end")[]} */ (["first", "end"])) {
      handles[side].style.left = `${plot.xOfSlice(state[side])}px`;
      handles[side].setAttribute("aria-valuenow", String(state[side]));
      handles[side].setAttribute("aria-valuetext", formatClock(timeOf(state[side])));
    }
    shades[0].style.left = `${plot.left}px`;
    shades[0].style.width = `${plot.xOfSlice(state.first) - plot.left}px`;
    shades[1].style.left = `${plot.xOfSlice(state.end)}px`;
    shades[1].style.right = "0";
    fill(
      text,
      `${formatClock(since)} – ${formatClock(until)}`,
      el("b", {}, formatSpan(until - since)),
    );
    reset.disabled = isWholeRange();
  };
}
