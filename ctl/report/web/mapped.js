// Flame graphs of bytes: those that are mapped, and the blocks that --heap has sampled.
import { mappingDoubts, unreadRemark } from "./certainty.js";
import { report, sliceOf } from "./data.js";
import { el, pairs } from "./dom.js";
import { colorOfRuntime, flameCard, frameHeading, runtimeLegend } from "./flame-card.js";
import { formatBytes, formatClock, formatCount, formatShare, plural } from "./format.js";
import { sumFrames } from "./frames.js";
import { growthDoubts, growthRows, liveHoldings, stoppedHeapDoubts } from "./growth.js";
import { poolNodes, siteTree } from "./memory-data.js";
import { shareOf, sumOf } from "./numbers.js";
import { widenedRange, wideningOf } from "./selection.js";

/**
 * @typedef {import("./data.js").Sum} Sum
 * @typedef {{title: string, sums: Sum[], noun: string, doubts: string[], remark: string}} Bytes
 */

/** @param {import("./memory-data.js").Holding} holding */
function sumOfHolding({ site, count, bytes }) {
  return { node: site.leaf, count, weight: bytes };
}

/**
 * @param {boolean} ofBlocks
 * @returns {Bytes}
 */
function grownBytes(ofBlocks) {
  const { end } = widenedRange(report.holdingStep);
  const rows = growthRows().filter(({ kind }) => !ofBlocks || kind === "allocations");
  const hasBlocks = rows.some(({ kind }) => kind === "allocations");
  const hasEnded = (/** @type {import("./growth.js").GrowthRow} */ { subject, parts }) => {
    const { until } = report.subjects[subject];
    return parts.some((part) => part.isFinal) || (until !== null && sliceOf(until) < end);
  };

  return {
    title: ofBlocks ? "Heap growth" : "Growth",
    sums: rows.flatMap((row) =>
      row.pool || row.isRemainder
        ? [{ node: row.node, count: row.count, weight: row.bytes }]
        : row.parts.map(sumOfHolding),
    ),
    noun: ofBlocks ? "block" : hasBlocks ? "part" : "mapping",
    doubts: growthDoubts(rows),
    remark:
      (report.hasOnlyGrowth
        ? "What each stack gained within the range, if it grew over the whole report. "
        : "What was mapped or allocated within the range, and is still there at its end. ") +
      (sumOf(rows, (row) => Number(hasEnded(row)))
        ? "A process that has ended counts as it was last, so not all was there at once. "
        : ""),
  };
}

/**
 * @param {boolean} ofBlocks
 * @param {boolean} atPeak
 * @returns {Bytes}
 */
function liveBytes(ofBlocks, atPeak) {
  const { time, parts } = liveHoldings(ofBlocks, atPeak);
  const subjects = [...new Set(parts.map(({ subject }) => subject))];
  const range = widenedRange(report.holdingStep);

  return {
    title: ofBlocks ? "Live heap" : "Live mapped bytes",
    sums: parts.map((part) => {
      const [{ pool }] = part.site.roles;
      // As in growth, no caller is blamed for a pool.
      return { ...sumOfHolding(part), node: pool ? poolNodes[pool - 1] : part.site.leaf };
    }),
    noun: ofBlocks ? "block" : "mapping",
    doubts: ofBlocks
      ? [
          ...growthDoubts(growthRows().filter(({ kind }) => kind === "allocations")),
          ...subjects.flatMap((subject) => stoppedHeapDoubts({ ...range, first: 0 }, subject)),
        ]
      : mappingDoubts(range),
    remark: `What was ${ofBlocks ? "allocated" : "mapped"} at ${formatClock(time)}. `,
  };
}

/**
 * @param {"mapped" | "heap"} name
 * @returns {import("./state.js").View}
 */
export function bytesView(name) {
  const ofBlocks = name === "heap";
  const card = flameCard(name, ofBlocks ? "Heap" : "Mapped bytes");
  /** @type {string[]} */
  let doubts = [];

  function draw() {
    const mode = card.modeAmong(report.hasOnlyGrowth ? ["Growth"] : ["Peak", "End", "Growth"]);
    const bytes = mode === "Growth" ? grownBytes(ofBlocks) : liveBytes(ofBlocks, mode === "Peak");
    const frames = sumFrames(siteTree, bytes.sums);
    const describe = (/** @type {import("./frames.js").Frame} */ frame) => [
      frameHeading(frame),
      pairs([
        [
          "Size",
          `${formatBytes(frame.total)} · ${formatShare(shareOf(frame.total, frames[0].total))}`,
        ],
        ["Count", formatCount(frame.count)],
      ]),
    ];

    doubts = bytes.doubts;
    card.show(
      frames,
      { weigh: (frame) => frame.total, color: colorOfRuntime, describe },
      {
        title: bytes.title,
        summary: (frame) => `${formatBytes(frame.total)} in ${plural(frame.count, bytes.noun)}`,
        doubts,
        caption: [
          runtimeLegend(frames),
          bytes.remark,
          unreadRemark(report.unreadInSites),
          ofBlocks && "It is estimated from the blocks that --heap sampled. ",
          wideningOf(report.holdingStep),
          !ofBlocks &&
            report.noMapStacks &&
            el("span", { class: "warning" }, `Grouped by name: ${report.noMapStacks}`),
        ],
        ifEmpty: "There is nothing of that here.",
      },
    );
  }
  return { element: card.element, draw, doubts: () => doubts };
}
