// Memory over time: mapped bytes by kind with the resident size, and the number of mappings.
import { report, timeOf } from "./data.js";
import { button, clamp, el, hideTooltip, onKeys, pairs, showTooltip, swatch } from "./dom.js";
import { formatBytes, formatClock, formatCount } from "./format.js";
import { Plot, drawKinds, themed } from "./plot.js";
import { chosenGaps, memoryBySlice, totalBytes } from "./selection.js";
import { state } from "./state.js";

/**
 * Draws an axis of round values from 0 to beyond @peak, and returns where a value lies on it.
 * @param {Plot} plot
 * @param {number} peak
 * @param {2 | 10} base
 * @param {(value: number) => string} format
 */
function drawValueAxis(plot, peak, base, format) {
  const rough = Math.max(peak / Math.max((plot.bottom - plot.top) / 70, 2), 1);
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
 * @param {import("./data.js").Point | null} point
 * @param {number} slice
 */
function describeSlice(point, slice) {
  const gap = chosenGaps().find(
    (each) =>
      !each.samplesOnly &&
      Number(each.since) < timeOf(slice + 1) &&
      Number(each.until) >= timeOf(slice),
  );
  const named = (/** @type {string} */ name) => el("span", {}, swatch(name), name);
  /** @type {[import("./dom.js").Child, import("./dom.js").Child][]} */
  const kinds = report.kinds.map((kind, i) => [named(kind), point && formatBytes(point.bytes[i])]);

  return [
    el("h3", {}, formatClock(timeOf(slice))),
    pairs([
      ...kinds,
      ["mapped", formatBytes(totalBytes(point))],
      ["resident", point && point.resident > 0 && formatBytes(point.resident)],
      ["mappings", point && point.mappings > 0 && formatCount(point.mappings)],
      [el("span", { class: "warning" }, "gap"), Boolean(gap) && String(gap && gap.cause)],
    ]),
  ];
}

/**
 * @param {Plot} plot
 * @param {() => (import("./data.js").Point | null)[]} memory
 */
function addCursor(plot, memory) {
  let slice = 0;
  const point = (/** @type {number} */ at, /** @type {number} */ clientY) => {
    slice = clamp(at, state.first, state.end - 1);
    plot.mark(slice, slice + 1);
    showTooltip(
      { clientX: plot.band.getBoundingClientRect().right, clientY },
      ...describeSlice(memory()[slice], slice),
    );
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

/** @returns {import("./state.js").View} */
export function memoryView() {
  const bytes = new Plot("Mapped bytes by kind, over time", 64);
  const counts = new Plot("The number of mappings, over time", 64);
  const shown = new Set([...report.kinds, "resident"]);
  let memory = memoryBySlice();

  function drawBytes() {
    const kinds = report.kinds.filter((kind) => shown.has(kind));
    const resident = memory.map((point) => (point && shown.has("resident") ? point.resident : 0));
    const heights = memory.map((point, slice) =>
      Math.max(
        resident[slice],
        kinds.reduce((sum, kind) => sum + (point ? point.bytes[report.kinds.indexOf(kind)] : 0), 0),
      ),
    );
    const context = bytes.begin(state.first, state.end);

    bytes.drawTimeAxis();
    const yOf = drawValueAxis(
      bytes,
      Math.max(...heights.slice(state.first, state.end)),
      2,
      formatBytes,
    );
    drawKinds(bytes, memory, kinds, yOf);
    if (resident.some(Boolean)) {
      context.strokeStyle = themed("resident");
      context.lineWidth = 1.5;
      context.stroke(bytes.steps((slice) => yOf(resident[slice])));
      context.lineWidth = 1;
    }
    bytes.drawGaps(false);
  }

  function drawCounts() {
    const values = memory.map((point) => (point ? point.mappings : 0));
    const context = counts.begin(state.first, state.end);

    counts.drawTimeAxis();
    const yOf = drawValueAxis(
      counts,
      Math.max(...values.slice(state.first, state.end)),
      10,
      formatCount,
    );
    counts.fillSteps(
      "accent-wash",
      () => counts.bottom,
      (slice) => yOf(values[slice]),
    );
    context.strokeStyle = themed("accent");
    context.stroke(counts.steps((slice) => yOf(values[slice])));
    counts.drawGaps(false);
  }

  const legend = [...shown].map((name) => {
    const toggle = button(
      { class: "chip", "aria-pressed": "true" },
      () => {
        if (!shown.delete(name)) shown.add(name);
        toggle.setAttribute("aria-pressed", String(shown.has(name)));
        drawBytes();
      },
      swatch(name),
      name,
    );
    return toggle;
  });

  addCursor(bytes, () => memory);
  addCursor(counts, () => memory);
  return {
    element: el(
      "div",
      { class: "memory" },
      el(
        "section",
        { class: "card" },
        el("div", { class: "toolbar" }, el("h2", {}, "Mapped bytes by kind"), ...legend),
        bytes.element,
      ),
      el(
        "section",
        { class: "card" },
        el("div", { class: "toolbar" }, el("h2", {}, "Mappings")),
        counts.element,
      ),
    ),
    draw() {
      memory = memoryBySlice();
      drawBytes();
      drawCounts();
    },
  };
}
