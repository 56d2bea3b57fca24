// Reads the JSON that page.c writes. Times are microseconds from the report's start, and addresses
// are counted in pages of 4096 bytes. Long lists come as flat arrays of numbers. A subject is an
// entity in the C code, and an origin is a map site.

/**
 * @typedef {{since: number | null, until: number | null}} Span null: as the report, or lasting.
 * @typedef {Span & {name: string, detail: string}} Subject
 * @typedef {{name: string, object: string}} Func
 * @typedef {{subject: number, slice: number, mappings: number, resident: number,
 *            bytes: number[]}} Point
 * @typedef {{subject: number, origin: Func[], start: number, end: number, since: number,
 *            until: number | null, perms: string, found: boolean, kind: number,
 *            merged: number}} Box One that bounds `merged` small ones has no origin.
 * @typedef {Span & {subject: number, path: string, buildId: string | null, user: string,
 *            unit: string | null, replaced: number | null}} Stale
 * @typedef {Span & {subject: number, cause: string, lost: number, samplesOnly: number}} Gap
 * @typedef {{node: number, subject: number, first: number, end: number, older: boolean,
 *            count: number, weight: number}} Row
 * @typedef {{count: string, weight: string, unit: "count" | "nanoseconds" | "bytes"}} ValueType
 *            What a row's count and weight are of, such as "sample" and "CPU time".
 * @typedef {{type: ValueType, step: number, cut: boolean, nodes: {parent: number, func: Func}[],
 *            rows: Row[], baseline: Row[]}} Profile
 *            Node 0 is the root; slices are merged in runs of `step`.
 * @typedef {{type: ValueType, step: number, cut: number, nodes: number[], rows: number[],
 *            baseline: number[]}} RawProfile
 * @typedef {{title: string | null, noun: string | null, empty: string | null,
 *            noSamples: string | null, noMapStacks: string | null, epoch: number, span: number,
 *            slices: number, baseline: Span, kinds: string[], facts: string[][], notes: string[],
 *            subjects: Subject[], stale: Stale[], staleCount: number, gaps: Gap[],
 *            gapCount: number, points: number[], origins: number[][], boxes: any[],
 *            functions: string[], cpu: RawProfile, mapped: RawProfile}} Report
 */

export const EVERYTHING = 0;
export const PAGE_SIZE = 4096;
const OLDER = 0x8000;

/**
 * @template T, R
 * @param {T[]} flat
 * @param {number} width
 * @param {(fields: T[]) => R} read
 */
function records(flat, width, read) {
  return Array.from({ length: flat.length / width }, (_, i) =>
    read(flat.slice(i * width, (i + 1) * width)),
  );
}

/** @type {Report} */
export const report = JSON.parse(
  String(/** @type {Element} */ (document.getElementById("data")).textContent),
);

const functions = records(report.functions, 2, ([name, object]) => ({ name, object }));
const origins = report.origins.map((origin) => origin.map((index) => functions[index]));

/** @type {Point[]} */
export const points = records(
  report.points,
  4 + report.kinds.length,
  ([subject, slice, mappings, resident, ...kibs]) => ({
    subject,
    slice,
    mappings,
    resident: resident * 1024,
    bytes: kibs.map((n) => n * 1024),
  }),
);

/** @type {Box[]} */
export const boxes = records(
  report.boxes,
  7,
  ([subject, origin, start, pages, since, until, bits]) => ({
    subject,
    start,
    since,
    until,
    end: start + pages,
    origin: origins[origin] || [],
    merged: Math.max(-origin, 0),
    perms: [..."rwxs"].map((letter, bit) => (bits & (1 << bit) ? letter : "---p"[bit])).join(""),
    found: Boolean(bits & 16),
    kind: bits >> 5,
  }),
);

/** @param {number[]} flat */
function readRows(flat) {
  return records(flat, 6, ([node, subject, first, end, count, weight]) => ({
    node,
    subject,
    first: first & ~OLDER,
    end,
    older: first >= OLDER,
    count,
    weight: weight || count,
  }));
}

/**
 * @param {RawProfile} raw
 * @returns {Profile}
 */
function readProfile(raw) {
  const root = { parent: 0, func: { name: "all", object: "" } };
  const nodes = records(raw.nodes, 2, ([parent, index]) => ({ parent, func: functions[index] }));
  return {
    type: raw.type,
    step: raw.step,
    cut: Boolean(raw.cut),
    nodes: [root, ...nodes],
    rows: readRows(raw.rows),
    baseline: readRows(raw.baseline),
  };
}

export const cpu = readProfile(report.cpu);
export const mapped = readProfile(report.mapped);
export const hasBaseline = report.baseline.since !== null || cpu.baseline.length > 0;

/** @param {number} slice May have a fraction. */
export function timeOf(slice) {
  return (slice * report.span) / report.slices;
}

/** @param {number} time */
export function sliceOf(time) {
  const slice = Math.floor((time / Math.max(report.span, 1)) * report.slices);
  return Math.max(0, Math.min(slice, report.slices - 1));
}
