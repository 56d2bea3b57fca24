// Why an answer is uncertain. The rules are those of lib/replay/coverage.c, applied to the marks
// that report.h describes.
import { EVERYTHING, cpu, records, report } from "./data.js";
import { capitalized, el } from "./dom.js";
import { widenedRange } from "./selection.js";
import { state } from "./state.js";

/** @typedef {import("./selection.js").Range} Range */

export const MARK = {
  gap: 1,
  sampleGap: 2,
  unsettledAtStart: 4,
  unsettled: 8,
  polled: 16,
  heapStopped: 32,
  exit: 64,
  exitedChildren: 128,
  hostGap: 256,
};

/** For each subject and slice. */
export const marks = report.subjects.map((subject) => {
  const slices = new Uint16Array(report.slices);
  records(subject.marks, 2, ([slice, bits]) => slices.fill(bits, slice));
  return slices;
});

/**
 * @param {Range} range
 * @param {number} subject
 */
export function marksIn({ first, end }, subject) {
  const all = marks[subject].subarray(first, end).reduce((bits, more) => bits | more, 0);
  return (all & ~MARK.unsettledAtStart) | marks[subject][first];
}

/** @param {(string | number | boolean | null)[]} sentences Of which the strings count. */
function sentencesAmong(sentences) {
  return sentences.filter((each) => typeof each === "string").map(String);
}

const DOUBTS_TOLD = 5;
const GAP_DOUBT = "the recorder missed events in this range";
export const SAMPLE_GAP_DOUBT = "the recorder missed samples in this range";

/**
 * For what is mapped.
 * @param {Range} [range]
 */
export function mappingDoubts(range = state, subject = state.subject) {
  const bits = marksIn(range, subject);

  return sentencesAmong([
    bits & MARK.gap && GAP_DOUBT,
    !(bits & MARK.gap) &&
      bits & (MARK.unsettledAtStart | MARK.unsettled) &&
      "there was no exact snapshot of the mappings since an earlier gap, or since the " +
        "recording began",
    bits & MARK.polled &&
      "unmaps were found by polling, so a mapping shows until the next poll after it was removed",
    report.doubt,
  ]);
}

/** For CPU time. */
export function sampleDoubts() {
  if (report.noSamples) return [];

  const range = widenedRange(cpu.step);
  const bits = marksIn(range, state.subject);
  const lacksChildren =
    bits & MARK.exit &&
    state.subject !== EVERYTHING &&
    marks.some(
      (_, other) =>
        ![EVERYTHING, state.subject].includes(other) && marksIn(range, other) & MARK.exitedChildren,
    );
  const { hasGap, doubt, doubts } = report.baseline || { hasGap: 0, doubt: null, doubts: [] };

  return sentencesAmong([
    ...new Set([
      bits & MARK.gap && GAP_DOUBT,
      (bits & MARK.sampleGap ||
        (!(bits & MARK.gap) && marksIn(range, EVERYTHING) & MARK.hostGap)) &&
        SAMPLE_GAP_DOUBT,
      hasGap && "a gap touches the baseline, so it lacks samples",
      doubt,
      lacksChildren && report.childrenDoubt,
      report.doubt,
      ...report.doubts,
      ...doubts,
    ]),
  ]);
}

/** @param {string[]} doubts */
export function doubtSentences(doubts) {
  const all = [...new Set(doubts)].map((doubt) => `${capitalized(doubt)}.`);
  const rest =
    all.length > DOUBTS_TOLD ? [`There are ${all.length - DOUBTS_TOLD} more doubts.`] : [];
  return [...all.slice(0, DOUBTS_TOLD), ...rest].join(" ");
}

/** @param {string[]} doubts Gives a mark for the answer that has them. */
export function doubtBadge(doubts) {
  return (
    doubts.length > 0 &&
    el("span", { class: "badge uncertain", title: doubtSentences(doubts) }, "uncertain")
  );
}

/** @param {string[]} unread Why runtimes were not read. The answer stays certain. */
export function unreadRemark(unread) {
  const sentences = unread.map((each) => `In the whole report, ${each}. `);
  return unread.length > 0 && el("span", { class: "warning unread" }, ...sentences);
}
