// A canvas with time from left to right: its axis, gaps, and choosing a range by dragging.
import { MARK, marks } from "./certainty.js";
import { report, timeOf } from "./data.js";
import { el, hideTooltip } from "./dom.js";
import { formatClock, zoneOffset } from "./format.js";
import { clamp } from "./numbers.js";
import { state, update } from "./state.js";

const AXIS_HEIGHT = 22;
const TICK_SPACING = 120;
const DRAG_MIN = 4;
const TICK_SECONDS = [
  0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900,
  1800, 3600, 7200, 10800, 21600, 43200, 86400, 172800, 604800, 2419200,
];

/** @param {string} name A custom property of theme.css. */
export function themed(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
}

export class Plot {
  /**
   * @param {string} label
   * @param {number} left The room for labels, in pixels.
   */
  constructor(label, left) {
    this.canvas = el("canvas", { role: "img", "aria-label": label });
    this.band = el("div", { class: "band", hidden: "" });
    this.element = el("div", { class: "plot" }, this.canvas, this.band);
    this.context = /** @type {CanvasRenderingContext2D} */ (this.canvas.getContext("2d"));
    this.left = left;
    this.top = 8;
    this.right = this.bottom = 0;
    this.first = 0;
    this.end = report.slices;
    this.watchDrags();
    this.canvas.addEventListener("pointerleave", hideTooltip);
  }

  /**
   * Clears it, to show the slices from @first to before @end.
   * @param {number} first
   * @param {number} end
   */
  begin(first, end) {
    const { clientWidth, clientHeight } = this.element;
    this.canvas.width = Math.round(clientWidth * devicePixelRatio);
    this.canvas.height = Math.round(clientHeight * devicePixelRatio);
    this.context.scale(devicePixelRatio, devicePixelRatio);
    this.context.font = `11px ${themed("sans")}`;
    this.context.textBaseline = "middle";
    Object.assign(this, { first, end, right: clientWidth, bottom: clientHeight - AXIS_HEIGHT });
    return this.context;
  }

  /** @param {number} slice */
  xOfSlice(slice) {
    return this.left + ((slice - this.first) / (this.end - this.first)) * (this.right - this.left);
  }

  /** @param {number} time */
  xOfTime(time) {
    const slice = time >= report.span ? report.slices : time / report.sliceSpan;
    return this.xOfSlice(clamp(slice, this.first, this.end));
  }

  /** @param {MouseEvent} event Gives a fraction too. */
  sliceAt(event) {
    const x = event.clientX - this.canvas.getBoundingClientRect().left;
    const part = clamp((x - this.left) / (this.right - this.left), 0, 1 - 1e-9);
    return this.first + part * (this.end - this.first);
  }

  /**
   * @param {string} text
   * @param {number} x
   * @param {number} y
   * @param {CanvasTextAlign} align
   */
  label(text, x, y, align) {
    this.context.fillStyle = themed("muted");
    this.context.textAlign = align;
    this.context.fillText(text, x, y);
  }

  drawTimeAxis() {
    const [since, until] = [timeOf(this.first), timeOf(this.end)];
    const wanted = ((until - since) * TICK_SPACING) / Math.max(this.right - this.left, 1);
    const step = 1e6 * (TICK_SECONDS.find((seconds) => seconds * 1e6 >= wanted) || wanted / 1e6);
    const phase = (report.epoch + zoneOffset()) % step;

    for (let time = Math.ceil((since + phase) / step) * step - phase; time < until; time += step) {
      const x = Math.round(this.xOfTime(time));
      const text = formatClock(time, step < 1e6 ? 0 : Math.max(until - since, 60e6));
      this.context.fillStyle = themed("grid");
      this.context.fillRect(x, this.top, 1, this.bottom - this.top + 4);
      if (x > 40 && x < this.right - 40) this.label(text, x, this.bottom + 13, "center");
    }
    this.context.fillStyle = themed("border");
    this.context.fillRect(this.left, this.bottom, this.right - this.left, 1);
  }

  /** @param {number} bits Gives the area of the slices that have one of these marks. */
  markedArea(bits) {
    const area = new Path2D();

    for (let slice = this.first; slice < this.end; slice++) {
      const x = Math.min(this.xOfSlice(slice), this.right - 3);
      if (marks[state.subject][slice] & bits)
        area.rect(x, this.top, Math.max(this.xOfSlice(slice + 1) - x, 3), this.bottom - this.top);
    }
    return area;
  }

  /** @param {boolean} ofSamplesToo Gaps are hatched, and tinted up to the next exact snapshot. */
  drawGaps(ofSamplesToo) {
    const { context, top, bottom } = this;
    const gaps = MARK.gap | (ofSamplesToo ? MARK.sampleGap : 0);

    context.fillStyle = themed("gap-wash");
    context.fill(this.markedArea(gaps | MARK.unsettled | MARK.unsettledAtStart));
    context.save();
    context.clip(this.markedArea(gaps));
    context.strokeStyle = themed("warning");
    context.beginPath();
    for (let x = top - bottom; x < this.right; x += 7) {
      context.moveTo(x, bottom);
      context.lineTo(x + bottom - top, top);
    }
    context.stroke();
    context.restore();
  }

  /**
   * Fills the area between two step lines.
   * @param {string} color
   * @param {(slice: number) => number} lower
   * @param {(slice: number) => number} upper
   */
  fillSteps(color, lower, upper) {
    const path = this.steps(upper);
    for (let slice = this.end - 1; slice >= this.first; slice--) {
      path.lineTo(this.xOfSlice(slice + 1), lower(slice));
      path.lineTo(this.xOfSlice(slice), lower(slice));
    }
    this.context.fillStyle = themed(color);
    this.context.fill(path);
  }

  /** @param {(slice: number) => number} yOf */
  steps(yOf) {
    const path = new Path2D();
    for (let slice = this.first; slice < this.end; slice++) {
      path.lineTo(this.xOfSlice(slice), yOf(slice));
      path.lineTo(this.xOfSlice(slice + 1), yOf(slice));
    }
    return path;
  }

  /**
   * Marks the slices from @first to before @end.
   * @param {number} first
   * @param {number} end
   */
  mark(first, end) {
    this.band.hidden = false;
    this.band.style.left = `${this.xOfSlice(first)}px`;
    this.band.style.width = `${this.xOfSlice(end) - this.xOfSlice(first)}px`;
  }

  watchDrags() {
    /** @type {PointerEvent | null} */
    let start = null;
    const rangeTo = (/** @type {PointerEvent} */ event) => {
      if (!start || Math.abs(event.clientX - start.clientX) < DRAG_MIN) return null;
      const ends = [this.sliceAt(start), this.sliceAt(event)].map(Math.floor);
      return { first: Math.min(...ends), end: Math.max(...ends) + 1 };
    };

    this.canvas.addEventListener("pointerdown", (event) => {
      start = event.button === 0 ? event : null;
      if (start) this.canvas.setPointerCapture(event.pointerId);
    });
    this.canvas.addEventListener("pointermove", (event) => {
      const range = rangeTo(event);
      if (range) this.mark(range.first, range.end);
    });
    this.canvas.addEventListener("pointerup", (event) => {
      const range = rangeTo(event);
      start = null;
      this.band.hidden = true;
      if (range) update(range);
    });
  }
}

/**
 * Stacks layers on each other, the first on top.
 * @param {Plot} plot
 * @param {{color: string, values: number[]}[]} layers With a value for each slice.
 * @param {(value: number) => number} yOf
 */
export function drawLayers(plot, layers, yOf) {
  let below = Array(report.slices).fill(0);

  for (const { color, values } of [...layers].reverse()) {
    const lower = below;
    const upper = values.map((value, slice) => lower[slice] + value);
    plot.fillSteps(
      color,
      (slice) => yOf(lower[slice]),
      (slice) => yOf(upper[slice]),
    );
    below = upper;
  }
}

/**
 * @param {(import("./memory-data.js").Point | null)[]} memory
 * @param {"bytes" | "resident"} key
 * @param {string[]} kinds The names of its parts, which are colours too.
 */
export function layersOf(memory, key, kinds) {
  return kinds.map((color, i) => ({
    color,
    values: memory.map((point) => (point ? point[key][i] : 0)),
  }));
}
