// The report's data, narrowed to the chosen subject and time range.
import { EVERYTHING, cpu, report, sliceOf, timeOf } from "./data.js";
import { formatClock, formatEpoch } from "./format.js";
import { points } from "./memory-data.js";
import { sumOf } from "./numbers.js";
import { state } from "./state.js";

/**
 * @typedef {import("./memory-data.js").Point} Point
 * @typedef {{first: number, end: number}} Range Of slices.
 */

/** @param {{subject: number}} item */
export function isChosen(item) {
  return state.subject === EVERYTHING || item.subject === state.subject;
}

/**
 * @param {import("./data.js").Span} span
 * @param {Range} [range]
 */
export function isInRange({ since, until }, range = state) {
  return (
    (since === null || sliceOf(since) < range.end) &&
    (until === null || sliceOf(until) >= range.first)
  );
}

/**
 * The chosen range, widened to whole runs of slices.
 * @param {number} step
 * @returns {Range}
 */
export function widenedRange(step) {
  return {
    first: state.first - (state.first % step),
    end: Math.min(Math.ceil(state.end / step) * step, report.slices),
  };
}

/** @param {number} step Gives a sentence if that has widened the range. */
export function wideningOf(step) {
  const { first, end } = widenedRange(step);
  return (
    (first !== state.first || end !== state.end) &&
    `Aggregated: this is for ${formatClock(timeOf(first))} – ${formatClock(timeOf(end))}. `
  );
}

/**
 * The command that gives the same answer, if there is one.
 * @param {string} name
 * @param {Range} range
 */
export function commandFor(name, { first, end }) {
  const { id, isGroup } = report.subjects[state.subject];
  // A window includes its last nanosecond, which is the one before the next slice.
  const until = `${formatEpoch(timeOf(end) - 1)}999`;
  const window = `--since @${formatEpoch(timeOf(first))} --until @${until}`;
  const words = ["mmapctl", name, id ? `--pid ${id}` : report.filters, window];
  return report.filters !== null && !isGroup && words.filter(Boolean).join(" ");
}

/** @param {number} subject */
export function subjectLabel(subject) {
  const { name, pid, isGroup, detail } = report.subjects[subject];
  return pid || isGroup ? `${name} (${pid || detail})` : name;
}

export function chosenGaps() {
  return report.gaps.filter((gap) => gap.subject === EVERYTHING || isChosen(gap));
}

export function chosenDeaths() {
  return report.deaths.filter(
    (death) => isChosen(death) && isInRange({ since: death.time, until: death.time }),
  );
}

/** @param {Point | null} point */
export function mappedBytes(point) {
  return point ? sumOf(point.bytes, Number) : 0;
}

/** @param {Point | null} point The kernel's high-water mark tells of peaks between readings. */
export function residentPeak(point) {
  return point ? Math.max(sumOf(point.resident, Number), point.highWater) : 0;
}

/** The chosen subject's memory in each slice of the report; null where it is not there. */
export function memoryBySlice() {
  // Only a process has limits, and the whole may be just one.
  const subject = report.subjects.length === 2 && report.subjects[1].pid ? 1 : state.subject;
  const { until } = report.subjects[subject];
  /** @type {(Point | null)[]} */
  const slices = Array(report.slices).fill(null);

  for (const point of points) {
    if (point.subject === subject) slices.fill(point, point.slice);
  }
  return slices.fill(null, until === null ? report.slices : sliceOf(until) + 1);
}

/** The chosen subject's CPU time in each slice of the report. */
export function cpuBySlice() {
  const slices = Array(report.slices).fill(0);

  for (const row of cpu.rows.filter(isChosen)) {
    const end = Math.min(row.slice + cpu.step, report.slices);
    for (let i = row.slice; i < end; i++) slices[i] += row.weight / (end - row.slice);
  }
  return slices;
}
