// The two views that are flame graphs: CPU time, and mapped bytes.
import { cpu, hasBaseline, mapped, report, timeOf } from "./data.js";
import { button, el, fill, notice, pairs, segments, swatch } from "./dom.js";
import { Flame } from "./flame.js";
import {
  formatBytes,
  formatClock,
  formatCount,
  formatShare,
  formatSpan,
  plural,
  signed,
} from "./format.js";
import { baselineRows, cpuRows, mappedRows, sumFrames } from "./selection.js";
import { state } from "./state.js";

/** @typedef {import("./selection.js").Frame} Frame */

const OBJECT_COLORS = 7;

/** @type {Map<string, number>} Objects get their colours in the order in which they are met. */
const objectColors = new Map();

/** @param {Frame} frame */
function colorOfObject({ func: { object }, id }) {
  if (id === 0 || !object) return "var(--frame-plain)";
  if (object === "[kernel]") return "var(--frame-kernel)";
  if (!objectColors.has(object)) objectColors.set(object, objectColors.size % OBJECT_COLORS);
  return `var(--frame-${objectColors.get(object)})`;
}

/**
 * @param {import("./data.js").Profile} profile
 * @param {number} weight
 */
export function formatWeight({ type: { unit } }, weight) {
  if (unit === "nanoseconds") return formatSpan(weight / 1000);
  return unit === "bytes" ? formatBytes(weight) : formatCount(weight);
}

/**
 * @param {import("./data.js").Profile} profile
 * @param {Frame} root
 */
function summaryOf(profile, root) {
  return `${formatWeight(profile, root.total)} in ${plural(root.count, profile.type.count)}`;
}

/**
 * @param {import("./data.js").Profile} profile
 * @param {Frame} frame
 * @returns {[string, string]}
 */
function countPair({ type: { count } }, frame) {
  return [`${count[0].toUpperCase()}${count.slice(1)}s`, formatCount(frame.count)];
}

/**
 * @param {number} part
 * @param {number} whole
 */
export function shareOf(part, whole) {
  return whole ? part / whole : 0;
}

/**
 * What the page has given up of @profile in order to stay small.
 * @param {import("./data.js").Profile} profile
 */
export function aggregationOf(profile) {
  const what = profile.type.weight;
  return [
    profile.cut && `Aggregated: the lightest stacks of ${what} are merged into [other]. `,
    profile.step > 1 &&
      `Aggregated: ${what} follows the range in steps of ${formatSpan(timeOf(profile.step))}. `,
  ]
    .filter(Boolean)
    .map(String);
}

/**
 * @param {string} title
 * @param {HTMLElement | false} modes
 * @param {HTMLElement} searchField
 */
function flameCard(title, modes, searchField) {
  const flame = new Flame(`${title}, as a flame graph`);
  const summary = el("small", {});
  const found = el("span", { class: "found-share", "aria-live": "polite" });
  const caption = el("p", { class: "caption" });
  const element = el(
    "section",
    { class: "card profile" },
    el(
      "div",
      { class: "toolbar" },
      el("h2", {}, title, summary),
      found,
      searchField,
      modes,
      button({ class: "unzoom", title: "Esc" }, () => flame.zoomTo(0), "Reset zoom"),
    ),
    flame.element,
    caption,
  );

  return {
    element,
    summary,
    caption,
    /**
     * @param {Frame[]} frames
     * @param {import("./flame.js").FlameStyle} style
     * @param {string} ifEmpty
     */
    show(frames, style, ifEmpty) {
      const whole = style.weigh(frames[0]);
      flame.show(frames, style);
      if (!whole) fill(flame.element, notice(ifEmpty));
      fill(found, state.search && `${formatShare(shareOf(flame.foundWeight(), whole))} found`);
    },
  };
}

/** @param {Frame} frame */
function frameHeading({ func }) {
  return el("h3", {}, func.name, el("small", {}, func.object));
}

/**
 * @param {import("./data.js").Profile} profile
 * @param {number} weight
 * @param {number} whole
 */
function weightAndShare(profile, weight, whole) {
  return `${formatWeight(profile, weight)} · ${formatShare(shareOf(weight, whole))}`;
}

/**
 * @param {Frame} root
 * @param {string} mode
 * @returns {import("./flame.js").FlameStyle}
 */
function cpuStyle(root, mode) {
  const now = (/** @type {Frame} */ frame) => shareOf(frame.total, root.total);
  const before = (/** @type {Frame} */ frame) => shareOf(frame.baseline, root.baseline);

  /** @param {Frame} frame Full colour is for a share that appeared or vanished. */
  function colorOfChange(frame) {
    const change = shareOf(now(frame) - before(frame), Math.max(now(frame), before(frame)));
    const color = change > 0 ? "more" : "less";
    const percent = Math.round(Math.abs(100 * change));
    return `color-mix(in oklab, var(--${color}) ${percent}%, var(--frame-plain))`;
  }

  return {
    weigh: (frame) => (mode === "Baseline" ? frame.baseline : frame.total),
    color: mode === "Profile" ? colorOfObject : colorOfChange,
    describe: (frame) => [
      frameHeading(frame),
      pairs([
        ["Total", weightAndShare(cpu, frame.total, root.total)],
        ["Self", weightAndShare(cpu, frame.self, root.total)],
        countPair(cpu, frame),
        ["Baseline", hasBaseline && weightAndShare(cpu, frame.baseline, root.baseline)],
        ["Change", hasBaseline && signed(now(frame) - before(frame), formatShare)],
      ]),
    ],
  };
}

/**
 * @param {HTMLElement} searchField
 * @returns {import("./state.js").View}
 */
export function cpuView(searchField) {
  let mode = hasBaseline ? "Difference" : "Profile";
  const modes =
    hasBaseline &&
    segments(["Profile", "Difference", "Baseline"], mode, (label) => {
      mode = label;
      draw();
    });
  const card = flameCard(cpu.type.weight, modes, searchField);

  function draw() {
    const frames = sumFrames(cpu, cpuRows(), baselineRows());
    const [root] = frames;
    const { since, until } = report.baseline;
    const legend = el(
      "span",
      {},
      swatch("more"),
      "a larger share ",
      swatch("less"),
      "a smaller share than in the baseline, ",
      `${formatClock(since || 0)} – ${formatClock(until || 0)}. `,
      root.baseline === 0 && "The baseline has no sample of this process. ",
      mode === "Baseline" && "Widths are the baseline's. ",
    );

    card.show(frames, cpuStyle(root, mode), report.noSamples || "There is no sample here.");
    fill(card.summary, summaryOf(cpu, root));
    fill(
      card.caption,
      mode === "Profile" ? "Colours tell objects apart. " : legend,
      "Click a function to zoom. ",
      ...aggregationOf(cpu),
    );
  }
  return { element: card.element, draw };
}

/**
 * @param {HTMLElement} searchField
 * @returns {import("./state.js").View}
 */
export function mappedView(searchField) {
  let onlyGrowth = false;
  const card = flameCard(
    "Live mapped bytes",
    segments(["All", "Growth"], "All", (label) => {
      onlyGrowth = label === "Growth";
      draw();
    }),
    searchField,
  );

  function draw() {
    const frames = sumFrames(mapped, mappedRows(onlyGrowth), []);
    const [root] = frames;

    card.show(
      frames,
      {
        weigh: (frame) => frame.total,
        color: colorOfObject,
        describe: (frame) => [
          frameHeading(frame),
          pairs([
            ["Mapped", weightAndShare(mapped, frame.total, root.total)],
            countPair(mapped, frame),
          ]),
        ],
      },
      "There is no such mapping here.",
    );
    fill(card.summary, summaryOf(mapped, root));
    fill(
      card.caption,
      onlyGrowth ? "Mapped within the range, and still there" : "What is mapped",
      " at the end of the range, or when its process ended. ",
      ...aggregationOf(mapped),
      report.noMapStacks &&
        el("span", { class: "warning" }, `Grouped by name: ${report.noMapStacks}`),
    );
  }
  return { element: card.element, draw };
}
