// The rows of `mmapctl growth` for the chosen subject and range, and what is live at one moment.
// The C code has told pools from other mappings; what depends on the range is done here.
import { MARK, SAMPLE_GAP_DOUBT, mappingDoubts, marksIn } from "./certainty.js";
import { EVERYTHING, report, sliceOf, stackOf, timeOf } from "./data.js";
import { formatBytes } from "./format.js";
import { holdings, poolNodes, siteTree } from "./memory-data.js";
import { groupBy, sumOf } from "./numbers.js";
import { isChosen, subjectLabel, widenedRange } from "./selection.js";
import { state } from "./state.js";

/**
 * @typedef {import("./memory-data.js").Holding} Holding
 * @typedef {object} GrowthRow
 * @property {number} subject
 * @property {"mapping" | "pool" | "allocations"} kind
 * @property {number} pool
 * @property {number} node In siteTree.
 * @property {Holding[]} parts The largest first.
 * @property {number} bytes
 * @property {number} count
 * @property {number} hosting As enum growth_hosting.
 * @property {boolean} isRemainder It has given up the bytes that are in rows of allocations.
 * @property {string[]} doubts
 */

const MISSED_BYTES_MAX = 1 << 20;

/** @param {Holding[]} young Of one subject. */
function sumByOrigin(young) {
  const isFollowed = Number(young.some((part) => part.isBlocks));
  const nodeOf = (/** @type {Holding} */ { site, isBlocks }) => {
    const { pool } = site.roles[isFollowed];
    return pool ? poolNodes[pool - 1] : (!isBlocks && site.caller) || site.leaf;
  };

  return [...groupBy(young, nodeOf)].map(([node, parts]) => {
    const [{ site, subject, isBlocks }] = parts.sort((a, b) => b.bytes - a.bytes);
    const { pool, hosting } = site.roles[isFollowed];
    /** @type {GrowthRow} */
    const row = {
      subject,
      kind: isBlocks ? "allocations" : pool ? "pool" : "mapping",
      pool,
      node,
      parts,
      bytes: sumOf(parts, (part) => (pool && part.site.isReserved ? 0 : part.bytes)),
      count: sumOf(parts, (part) => part.count),
      hosting,
      isRemainder: false,
      doubts: [],
    };
    return row;
  });
}

/**
 * Or those bytes would be in two rows.
 * @param {GrowthRow[]} rows
 * @param {number} allocated
 */
function takeAllocationsFromPools(rows, allocated) {
  let left = allocated;

  for (const row of rows.sort((a, b) => b.hosting - a.hosting || b.bytes - a.bytes)) {
    const usable = sumOf(row.parts, (part) => (part.site.isReserved ? 0 : part.bytes));
    const taken = row.hosting ? Math.min(left, usable) : 0;
    left -= taken;
    row.bytes -= taken;
    row.isRemainder = taken > 0;
  }
}

/**
 * @param {import("./selection.js").Range} range
 * @param {number} subject
 */
export function stoppedHeapDoubts(range, subject) {
  const doubt =
    `mmapd stopped following the heap of ${subjectLabel(subject)}, ` +
    "so its allocations are as of then";
  return marksIn(range, subject) & MARK.heapStopped ? [doubt] : [];
}

/**
 * @param {Holding[]} young Of one subject.
 * @param {import("./selection.js").Range} range
 */
function growthOfSubject(young, range) {
  const [{ subject }] = young;
  const rows = sumByOrigin(young);
  const allocated = sumOf(young, (part) => (part.isBlocks ? part.bytes : 0));
  const missed = sumOf(young, (part) => (part.site.isMissed ? part.bytes : 0));
  const [doubts, ofHeap] = [mappingDoubts(range), /** @type {string[]} */ ([])];

  doubts.push(...stoppedHeapDoubts(range, subject));
  if (marksIn(range, state.subject) & MARK.sampleGap) ofHeap.push(SAMPLE_GAP_DOUBT);
  if (missed > Math.max(allocated / 10, MISSED_BYTES_MAX))
    ofHeap.push(
      `the probes on the heap of ${subjectLabel(subject)} were in place only after it had grown ` +
        `by ${formatBytes(missed)}, and those allocations are missing`,
    );
  takeAllocationsFromPools(rows, allocated);
  for (const row of rows)
    row.doubts = row.kind === "allocations" || row.isRemainder ? [...doubts, ...ofHeap] : doubts;
  return rows.filter((row) => row.bytes > 0);
}

/** @type {{key: string, rows: GrowthRow[]}} Several parts of a view ask for the same. */
let lastGrowth = { key: "", rows: [] };

/** Largest first, but remainders last. A process that has ended counts as it was last. */
export function growthRows() {
  const range = widenedRange(report.holdingStep);
  const key = [state.subject, range.first, range.end].join();
  if (key === lastGrowth.key) return lastGrowth.rows;

  const young = holdings.filter(
    (each) =>
      isChosen(each) &&
      each.from < range.end &&
      each.until >= range.end &&
      each.youngFrom <= range.first &&
      each.youngUntil > range.first,
  );
  const rows = [...groupBy(young, (each) => each.subject).values()]
    .flatMap((own) => growthOfSubject(own, range))
    .sort((a, b) => Number(a.isRemainder) - Number(b.isRemainder) || b.bytes - a.bytes);
  lastGrowth = { key, rows };
  return rows;
}

/** Those that `growth` ranks. The sum of a group or of [other] is of no one process and stack. */
export function rankedGrowth() {
  return growthRows().filter(
    ({ subject, node }) =>
      (state.subject !== EVERYTHING || !report.subjects[subject].isGroup) &&
      siteTree[node].func.name !== "[other]",
  );
}

/** @param {GrowthRow[]} rows */
export function growthDoubts(rows) {
  const doubts = mappingDoubts(widenedRange(report.holdingStep));
  if (report.growthDoubt) doubts.push(report.growthDoubt);
  return [...new Set([...doubts, ...rows.flatMap((row) => row.doubts)])];
}

/** @param {GrowthRow} row Gives its stack from the call into the allocator or the C library on. */
export function callersOf({ kind, parts: [{ site }] }) {
  const stack = kind === "pool" ? [] : stackOf(siteTree, site.caller);
  return stack.slice(Math.min(site.firstShown, stack.length - 1));
}

/**
 * What is there at one moment of the range. That is the end of a slice, or of the chosen process.
 * @param {boolean} ofBlocks Those of --heap, in place of mappings.
 * @param {boolean} atPeak The moment with the most, in place of the last.
 */
export function liveHoldings(ofBlocks, atPeak) {
  const step = report.holdingStep;
  const { first, end } = widenedRange(step);
  const own = holdings.filter(
    (each) => isChosen(each) && each.isBlocks === ofBlocks && !each.isOpened,
  );
  const living = own.filter((each) => !each.isFinal);
  const { until, pid } = report.subjects[report.subjects.length === 2 ? 1 : state.subject];
  const hasEnded = pid > 0 && until !== null && sliceOf(until) >= first && sliceOf(until) < end;
  const final = hasEnded ? own.filter((each) => each.isFinal) : [];

  const changes = Array(report.slices + 1).fill(0);
  for (const each of living) {
    changes[each.from] += each.bytes;
    changes[each.until] -= each.bytes;
  }
  let [level, peak, last] = [0, 0, end - 1];
  for (let slice = 0; atPeak && slice < end; slice++) {
    level += changes[slice];
    if (slice >= first && level >= peak) [peak, last] = [level, slice];
  }

  if (hasEnded && sumOf(final, (each) => each.bytes) >= peak)
    return { time: Number(until), parts: final };
  return {
    time: timeOf(last + 1),
    parts: living.filter((each) => each.from <= last && each.until > last),
  };
}
