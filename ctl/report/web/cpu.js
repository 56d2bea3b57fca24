// The view of CPU time: a flame graph, which can be compared with the baseline.
import { sampleDoubts, unreadRemark } from "./certainty.js";
import { cpu, report } from "./data.js";
import { el, pairs, swatch } from "./dom.js";
import { colorOfRuntime, flameCard, frameHeading, runtimeLegend } from "./flame-card.js";
import { formatClock, formatCount, formatCpu, formatShare, plural, signed } from "./format.js";
import { sumFrames } from "./frames.js";
import { shareOf } from "./numbers.js";
import { chosenBaseline, cpuRows } from "./ranking.js";
import { wideningOf } from "./selection.js";

/** @typedef {import("./frames.js").Frame} Frame */

export const CPU_CUT_NOTE =
  "Aggregated: in the lightest stacks of CPU time, [other] stands for the inner callers. ";

/**
 * Each stack is as wide as the larger of its two shares, so that one which vanished has room.
 * @param {Frame[]} frames
 */
function widthsOfDifference(frames) {
  const [root] = frames;
  const widths = frames.map((frame) =>
    Math.max(shareOf(frame.self, root.total), shareOf(frame.baselineSelf, root.baseline)),
  );
  for (const { id, parent } of [...frames].reverse()) if (parent) widths[parent.id] += widths[id];
  return widths;
}

/**
 * @param {Frame[]} frames
 * @param {string} mode
 * @returns {import("./flame.js").FlameStyle}
 */
function cpuStyle(frames, mode) {
  const [root] = frames;
  const now = (/** @type {Frame} */ frame) => shareOf(frame.total, root.total);
  const before = (/** @type {Frame} */ frame) => shareOf(frame.baseline, root.baseline);
  const withShare = (/** @type {number} */ weight, /** @type {number} */ whole) =>
    `${formatCpu(weight)} · ${formatShare(shareOf(weight, whole))}`;
  const widths =
    mode === "Difference"
      ? widthsOfDifference(frames)
      : frames.map((frame) => (mode === "Baseline" ? frame.baseline : frame.total));
  const isCompared = root.baseline > 0 && root.total > 0;

  /** @param {Frame} frame Full colour is for a share that appeared or vanished. */
  function colorOfChange(frame) {
    const change = shareOf(now(frame) - before(frame), Math.max(now(frame), before(frame)));
    const color = change > 0 ? "more" : "less";
    const percent = Math.round(Math.abs(100 * change));
    return `color-mix(in oklab, var(--${color}) ${percent}%, var(--frame-plain))`;
  }

  return {
    weigh: (frame) => widths[frame.id],
    color: mode === "Profile" || !isCompared ? colorOfRuntime : colorOfChange,
    describe: (frame) => [
      frameHeading(frame),
      pairs([
        ["Total", withShare(frame.total, root.total)],
        ["Self", withShare(frame.self, root.total)],
        ["Samples", formatCount(frame.count)],
        ["Baseline", root.baseline > 0 && withShare(frame.baseline, root.baseline)],
        ["Change", isCompared && signed(now(frame) - before(frame), formatShare)],
      ]),
    ],
  };
}

/** @param {string} mode */
function changeLegend(mode) {
  const { since, until } = report.baseline || { since: 0, until: 0 };

  return el(
    "span",
    {},
    swatch("more"),
    "a larger share ",
    swatch("less"),
    "a smaller share than in the baseline, ",
    `${formatClock(since || 0)} – ${formatClock(until || 0)}. `,
    mode === "Baseline" ? "Widths are the baseline's. " : "Widths are the larger of both shares. ",
  );
}

/** @returns {import("./state.js").View} */
export function cpuView() {
  const card = flameCard("cpu", "CPU time");
  const amount = (/** @type {number} */ weight, /** @type {number} */ count) =>
    `${formatCpu(weight)} in ${plural(count, "sample")}`;

  function draw() {
    const baseline = chosenBaseline();
    const frames = sumFrames(cpu.nodes, cpuRows(), baseline.rows);
    const [root] = frames;
    const mode = card.modeAmong(
      root.baseline ? [...(root.total ? ["Difference"] : []), "Profile", "Baseline"] : ["Profile"],
    );

    card.show(frames, cpuStyle(frames, mode), {
      title: mode === "Baseline" ? "CPU time in the baseline" : "",
      summary: (frame) =>
        mode === "Baseline"
          ? amount(frame.baseline, frame.baselineCount)
          : amount(frame.total, frame.count),
      doubts: sampleDoubts(),
      caption: [
        mode === "Profile" || !root.total ? runtimeLegend(frames) : changeLegend(mode),
        el("span", { class: "warning" }, baseline.remark),
        unreadRemark(report.unreadInSamples),
        "Click a function to zoom. ",
        cpu.cut && CPU_CUT_NOTE,
        wideningOf(cpu.step),
      ],
      ifEmpty: report.noSamples || "There is no sample here.",
    });
  }
  return { element: card.element, draw, doubts: sampleDoubts };
}
