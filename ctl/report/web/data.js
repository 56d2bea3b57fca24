// Reads the JSON that page.c writes. Times are microseconds from the report's start. Long lists
// come as flat arrays of numbers. A subject is an entity in the C code.

/**
 * @typedef {{since: number | null, until: number | null}} Span null: as the report, or lasting.
 * @typedef {Span & {name: string, detail: string, id: string | null, isGroup: number, pid: number,
 *            parent: string | null, started: number | null, run: number, baselineRun: number,
 *            marks: number[]}} Subject
 * @typedef {{name: string, object: string, runtime: string, file: string, line: number,
 *            inlined: boolean, key: string}} Func Each line of a function has the same key.
 * @typedef {Span & {subject: number, path: string, buildId: string | null, user: string,
 *            unit: string | null, replaced: number | null}} Stale
 * @typedef {Span & {subject: number, cause: string, lost: number, samplesOnly: number}} Gap
 * @typedef {{subject: number, pid: number, time: number, id: string, name: string, cause: string,
 *            signal: string | null, summary: string, culprit: string | null, certain: number,
 *            account: string[]}} Death
 * @typedef {{subject: number, rate: number, span: number, resident: number, limit: string | null,
 *            limitValue: number, timeLeft: number, isReached: number}} Trend
 * @typedef {{parent: number, func: Func}} TreeNode Node 0 is the root, and parents come first.
 * @typedef {{node: number, count: number, weight: number}} Sum
 * @typedef {Sum & {subject: number, slice: number, drawn: number}} Samples The count is scaled up
 *            from those that were drawn.
 * @typedef {{title: string | null, noun: string | null, empty: string | null,
 *            filters: string | null, noSamples: string | null, noMapStacks: string | null,
 *            epoch: number, zone: number, span: number, sliceSpan: number, slices: number,
 *            doubt: string | null, growthDoubt: string | null,
 *            doubts: string[], childrenDoubt: string, unreadInSamples: string[],
 *            unreadInSites: string[], noInlines: number, hasOnlyGrowth: number,
 *            baseline?: Span & {hasGap: number, doubt: string | null, doubts: string[]},
 *            facts: string[][],
 *            notes: string[], subjects: Subject[], members: number[], memberCount: number,
 *            deaths: Death[], deathCount: number, unknownEnds: number, trends: Trend[],
 *            stale: Stale[], staleCount: number, gaps: Gap[], gapCount: number,
 *            kinds: string[], calls: string[], pools: {name: string, advice: string}[],
 *            points: number[], calltree: number[], sites: number[], holdings: number[],
 *            holdingStep: number, sitesCut: number, threads: (number | string)[],
 *            boxes: number[],
 *            cpu: {step: number, cut: number, nodes: number[], rows: number[], baseline: number[]},
 *            functions: number[], texts: string[]}} Report
 */

export const EVERYTHING = 0;
export const PAGE_SIZE = 4096;

/**
 * @template T, R
 * @param {T[]} flat
 * @param {number} width
 * @param {(fields: T[], index: number) => R} read
 */
export function records(flat, width, read) {
  return Array.from({ length: flat.length / width }, (_, i) =>
    read(flat.slice(i * width, (i + 1) * width), i),
  );
}

/** @type {Report} */
export const report = JSON.parse(
  String(/** @type {Element} */ (document.getElementById("data")).textContent),
);

/** @param {{runtime: string}} func Such a function goes by its file too. */
export function isOfLanguage({ runtime }) {
  return !["", "native", "kernel", "jit"].includes(runtime);
}

/** @type {Func[]} */
export const functions = records(report.functions, 6, (fields) => {
  const [name, object, runtime, file] = fields.map((index) => report.texts[index]);
  const [line, inlined] = fields.slice(4);
  const key = [name, object, isOfLanguage({ runtime }) ? file : ""].join("\n");
  return { name, object, runtime, file, line, inlined: inlined > 0, key };
});

/**
 * @param {string} name
 * @returns {Func}
 */
export function labelFunc(name) {
  return { name, object: "", runtime: "", file: "", line: 0, inlined: false, key: `${name}\n\n` };
}

/**
 * @param {number[]} flat
 * @param {"run" | "baselineRun"} run
 * @returns {Samples[]}
 */
function readSamples(flat, run) {
  return records(flat, 5, ([node, subject, slice, count, weight]) => ({
    node,
    subject,
    slice,
    count,
    drawn: count / report.subjects[subject][run],
    weight: weight || count,
  }));
}

/** Slices are merged in runs of `step`. In the baseline, a slice of 1 marks a namesake's. */
export const cpu = {
  step: report.cpu.step,
  cut: Boolean(report.cpu.cut),
  /** @type {TreeNode[]} */
  nodes: [
    { parent: 0, func: labelFunc("all") },
    ...records(report.cpu.nodes, 2, ([parent, index]) => ({ parent, func: functions[index] })),
  ],
  rows: readSamples(report.cpu.rows, "run"),
  baseline: readSamples(report.cpu.baseline, "baselineRun"),
};

/** @param {number} slice May have a fraction. */
export function timeOf(slice) {
  return Math.min(slice * report.sliceSpan, report.span);
}

/** @param {number} time */
export function sliceOf(time) {
  return Math.max(0, Math.min(Math.floor(time / report.sliceSpan), report.slices - 1));
}

/**
 * The functions from a node up to the root, which is left out.
 * @param {TreeNode[]} nodes
 * @param {number} node
 */
export function stackOf(nodes, node) {
  const stack = [];
  for (let id = node; id !== 0; id = nodes[id].parent) stack.push(nodes[id].func);
  return stack;
}
