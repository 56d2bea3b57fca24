// All that is known of one box of the address space.
import { doubtBadge, mappingDoubts } from "./certainty.js";
import { PAGE_SIZE, report, sliceOf, stackOf } from "./data.js";
import { el, notice, pairs, swatch } from "./dom.js";
import {
  baseName,
  formatAddress,
  formatBytes,
  formatClock,
  formatSource,
  formatSpan,
  plural,
  shortened,
} from "./format.js";
import { lineTree, untilOf } from "./memory-data.js";

/**
 * @typedef {import("./memory-data.js").Box} Box
 * @typedef {[import("./dom.js").Child, import("./dom.js").Child]} Pair
 */

/** @type {Record<string, string>} */
const BIRTH_LABELS = {
  mapped: "Mapped",
  found: "Mapped",
  inherited: "Inherited",
  changed: "Like this since",
};

/** @type {Record<string, string>} */
const ENDING_LABELS = {
  unmapped: "Unmapped",
  vanished: "Unmapped",
  replaced: "Mapped over",
  protected: "Protected anew",
  moved: "Moved",
  exec: "Ended by exec",
  exit: "Process ended",
  unwatched: "Last watched",
};

/** @param {import("./memory-data.js").Thread | undefined} thread */
function threadLabel(thread) {
  return thread ? `${thread.tid} ${thread.name}`.trim() : "";
}

/**
 * What was only found in /proc happened at some time before that.
 * @param {Box} box
 * @returns {Pair[]}
 */
function lifeOf(box) {
  const [since, until] = [formatClock(box.since, 0), formatClock(untilOf(box), 0)];
  const isVague = box.ending === "vanished";
  const gone = !isVague
    ? until
    : box.lastSeen === null
      ? `before ${until}`
      : `between ${formatClock(box.lastSeen, 0)} and ${until}`;
  const isLonger = isVague || box.birth === "found" || box.until === null;
  const lastSeen = isVague ? Math.max(Number(box.lastSeen), box.since) : untilOf(box);

  return [
    [BIRTH_LABELS[box.birth], box.birth === "found" ? `before ${since}` : since],
    ["Mapped by thread", threadLabel(box.mappedBy)],
    ["Call", box.mappedBy ? box.call : ""],
    box.until === null ? ["Until", "still mapped"] : [ENDING_LABELS[box.ending], gone],
    [`${ENDING_LABELS[box.ending]} by thread`, threadLabel(box.endedBy)],
    ["Life", (isLonger ? "over " : "") + formatSpan(lastSeen - box.since)],
  ];
}

/** @param {Box} box */
function doubtsOfBox(box) {
  const life = { first: sliceOf(box.since), end: sliceOf(untilOf(box)) + 1 };
  const doubts = mappingDoubts(life, box.subject);
  return box.isUncertain && doubts.length === 0 ? ["a gap leaves open which call made it"] : doubts;
}

/** @param {import("./data.js").Func} func */
function stackItem(func) {
  return el(
    "li",
    { title: formatSource(func), class: func.inlined ? "inlined" : "" },
    el("code", {}, shortened(func.name)),
    el("small", {}, baseName(formatSource(func)) || func.object),
  );
}

/** @param {Box} box */
function describeMerged(box) {
  return [
    el("h3", {}, plural(box.merged, "small or brief mapping")),
    pairs([
      ["From", el("code", {}, formatAddress(box.start))],
      ["To", el("code", {}, formatAddress(box.end))],
      ["Since", formatClock(box.since, 0)],
      ["Until", formatClock(untilOf(box), 0)],
    ]),
    notice(
      "They are aggregated. A report on one process and less time (--pid, --since, --until) " +
        "shows them singly.",
    ),
  ];
}

/** @param {Box} box */
export function describeBox(box) {
  if (box.merged) return describeMerged(box);

  const { name } = box.site.func;
  const stack = stackOf(lineTree, box.site.lines);
  const kind = report.kinds[box.kind];

  return [
    el("h3", { title: name }, shortened(name), doubtBadge(doubtsOfBox(box))),
    pairs([
      ["Kind", el("span", {}, swatch(kind), kind)],
      ["Protection", el("code", {}, box.perms)],
      ["Size", formatBytes((box.end - box.start) * PAGE_SIZE)],
      ["Start", el("code", {}, formatAddress(box.start))],
      ["End", el("code", {}, formatAddress(box.end))],
      ...lifeOf(box),
    ]),
    el("h4", {}, "The stack that mapped it"),
    stack.length > 0
      ? el("ol", { class: "stack" }, ...stack.map(stackItem))
      : notice(report.noMapStacks || "No stack was recorded for this mapping."),
  ];
}
