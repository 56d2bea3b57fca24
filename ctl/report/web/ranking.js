// The rows of `mmapctl top` for the chosen subject and range, by the rules of ranking.c.
import { EVERYTHING, cpu, labelFunc, report } from "./data.js";
import { formatEpoch } from "./format.js";
import { groupBy, shareOf, sumOf } from "./numbers.js";
import { isChosen, widenedRange } from "./selection.js";
import { state } from "./state.js";

/**
 * @typedef {import("./data.js").Samples} Samples
 * @typedef {{count: number, drawn: number, weight: number}} Amount
 */

const NOISE_DEVIATIONS = 3;

export function cpuRows() {
  const { first, end } = widenedRange(cpu.step);
  return cpu.rows.filter((row) => isChosen(row) && row.slice >= first && row.slice < end);
}

/**
 * A process that is not in the baseline, as after a restart, is compared with its namesakes.
 * `remark` says so, or that there is nothing to compare with.
 */
export function chosenBaseline() {
  const { name, isGroup } = report.subjects[state.subject];
  const own = cpu.baseline.filter(
    (row) => isChosen(row) && (state.subject === EVERYTHING || isGroup || !row.slice),
  );
  if (own.length > 0 || !report.baseline) return { rows: own, remark: "" };

  const rows = cpu.baseline.filter(
    (row) => row.subject !== EVERYTHING && report.subjects[row.subject].name === name,
  );
  const what = state.subject === EVERYTHING ? "" : ` of ${name}`;
  return {
    rows,
    remark: rows.length
      ? "The baseline is that of other processes of this name. "
      : `No baseline: it has no sample${what}. `,
  };
}

/**
 * @param {Samples[]} rows
 * @returns {Amount}
 */
export function amountOf(rows) {
  return {
    count: sumOf(rows, (row) => row.count),
    drawn: sumOf(rows, (row) => row.drawn),
    weight: sumOf(rows, (row) => row.weight),
  };
}

/** @param {[Amount, Amount][]} sides For each window, a part and the whole. */
function isNoise(sides) {
  const [now, before] = sides.map(([part, { drawn, weight }]) => {
    const share = (shareOf(part.weight, weight) * drawn + 1) / (drawn + 2);
    return { share, variance: (share * (1 - share)) / (drawn + 2) };
  });
  return (now.share - before.share) ** 2 < NOISE_DEVIATIONS ** 2 * (now.variance + before.variance);
}

/** By the time in each function itself; with a baseline, by the change in its share. */
export function rankFunctions() {
  const [now, before] = [cpuRows(), chosenBaseline().rows];
  const [whole, wholeBefore] = [amountOf(now), amountOf(before)];
  const [byKey, byKeyBefore] = [now, before].map((rows) =>
    groupBy(rows, (row) => cpu.nodes[row.node].func.key),
  );
  const keys = now.length > 0 ? new Set([...byKey.keys(), ...byKeyBefore.keys()]) : [];

  const other = labelFunc("[other]").key;
  const named = [...keys].filter((key) => key !== other);
  const rows = named.map((key) => {
    const [own, ownBefore] = [byKey.get(key) || [], byKeyBefore.get(key) || []];
    const [self, selfBefore] = [amountOf(own), amountOf(ownBefore)];
    const share = shareOf(self.weight, whole.weight);
    return {
      func: cpu.nodes[(own[0] || ownBefore[0]).node].func,
      self,
      share,
      change: share - shareOf(selfBefore.weight, wholeBefore.weight),
      isNoise: isNoise([
        [self, whole],
        [selfBefore, wholeBefore],
      ]),
    };
  });
  rows.sort(
    (a, b) => Math.abs(b.change) - Math.abs(a.change) || a.func.key.localeCompare(b.func.key),
  );
  const unranked = shareOf(amountOf(byKey.get(other) || []).weight, whole.weight);
  return { rows, whole, unranked, isCompared: before.length > 0 };
}

/** With the options that make it rank as the page does, as far as it has such. */
export function topCommand() {
  const { baseline } = report;
  const words = ["top", report.noInlines && "--no-inlines"];

  if (baseline && !chosenBaseline().remark) {
    const [since, until] = [baseline.since, baseline.until].map((time) =>
      formatEpoch(Number(time)),
    );
    words.push(`--baseline @${since}..@${until}999`);
  }
  return words.filter(Boolean).join(" ");
}
