// The report's data, narrowed to the chosen subject and time range.
import { EVERYTHING, cpu, mapped, points, report, sliceOf, timeOf } from "./data.js";
import { state } from "./state.js";

/**
 * @typedef {import("./data.js").Row} Row
 * @typedef {import("./data.js").Point} Point
 * @typedef {{func: import("./data.js").Func, parent: Frame | null, children: Frame[], id: number,
 *            total: number, self: number, count: number, baseline: number,
 *            baselineSelf: number}} Frame
 */

/** @param {{subject: number}} item */
export function isChosen(item) {
  return state.subject === EVERYTHING || item.subject === state.subject;
}

/** @param {import("./data.js").Span} span */
export function isInRange(span) {
  return (
    (span.since === null || span.since <= timeOf(state.end) || state.end === report.slices) &&
    (span.until === null || span.until >= timeOf(state.first))
  );
}

export function chosenGaps() {
  return report.gaps.filter((gap) => gap.subject === EVERYTHING || isChosen(gap));
}

/** @param {Point | null} point */
export function totalBytes(point) {
  return point ? point.bytes.reduce((sum, bytes) => sum + bytes, 0) : 0;
}

/** The chosen subject's memory in each slice of the report; null where it is not there. */
export function memoryBySlice() {
  const { until } = report.subjects[state.subject];
  /** @type {(Point | null)[]} */
  const slices = Array(report.slices).fill(null);

  for (const point of points) {
    if (point.subject === state.subject) slices.fill(point, point.slice);
  }
  return slices.fill(null, until === null ? report.slices : sliceOf(until) + 1);
}

/** The chosen subject's CPU time in each slice of the report. */
export function cpuBySlice() {
  const slices = Array(report.slices).fill(0);

  for (const row of cpu.rows.filter(isChosen)) {
    const end = Math.min(row.first + cpu.step, report.slices);
    for (let i = row.first; i < end; i++) slices[i] += row.weight / (end - row.first);
  }
  return slices;
}

/** @param {import("./data.js").Profile} profile */
function widenedRange({ step }) {
  return [
    state.first - (state.first % step),
    Math.min(Math.ceil(state.end / step) * step, report.slices),
  ];
}

export function cpuRows() {
  const [first, end] = widenedRange(cpu);
  return cpu.rows.filter((row) => isChosen(row) && row.first >= first && row.first < end);
}

/** A process that is not in the baseline, as after a restart, is compared with its namesakes. */
export function baselineRows() {
  const own = cpu.baseline.filter(isChosen);
  const { name } = report.subjects[state.subject];
  return own.length
    ? own
    : cpu.baseline.filter((row) => report.subjects[row.subject].name === name);
}

/**
 * What is mapped at the end of the range, or was when its process ended within the range.
 * @param {boolean} onlyGrowth Leaves out what was there before the range.
 */
export function mappedRows(onlyGrowth) {
  const [first, end] = widenedRange(mapped);
  const isThere = report.subjects.map(isInRange);

  return mapped.rows.filter(
    (row) =>
      isChosen(row) &&
      isThere[row.subject] &&
      row.first < end &&
      row.end >= end &&
      !(onlyGrowth && (row.older || row.first < first)),
  );
}

/**
 * Every node of @profile with its sums, the root first. Only those with a weight are linked.
 * @param {import("./data.js").Profile} profile
 * @param {Row[]} rows
 * @param {Row[]} baseline
 */
export function sumFrames(profile, rows, baseline) {
  /** @type {Frame[]} */
  const frames = profile.nodes.map(({ func }, id) => ({
    func,
    id,
    parent: null,
    children: [],
    total: 0,
    self: 0,
    count: 0,
    baseline: 0,
    baselineSelf: 0,
  }));

  for (const row of rows) {
    frames[row.node].self += row.weight;
    frames[row.node].count += row.count;
  }
  for (const row of baseline) frames[row.node].baselineSelf += row.weight;
  for (const frame of [...frames].reverse()) {
    frame.total += frame.self;
    frame.baseline += frame.baselineSelf;
    if (frame.id === 0 || !(frame.total || frame.baseline)) continue;
    const parent = frames[profile.nodes[frame.id].parent];
    frame.parent = parent;
    parent.children.push(frame);
    parent.total += frame.total;
    parent.count += frame.count;
    parent.baseline += frame.baseline;
  }
  return frames;
}

/**
 * The functions from a node up to the root, which is left out.
 * @param {import("./data.js").Profile} profile
 * @param {number} node
 */
export function stackOf(profile, node) {
  const stack = [];
  for (let id = node; id !== 0; id = profile.nodes[id].parent) stack.push(profile.nodes[id].func);
  return stack;
}
