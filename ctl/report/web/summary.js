// What happened, in a few sentences: who died, whose memory grows, and where the CPU time went.
import { figure } from "./cards.js";
import { doubtBadge, mappingDoubts, sampleDoubts } from "./certainty.js";
import { EVERYTHING, report, sliceOf } from "./data.js";
import { deathDoubts, fateOf } from "./deaths.js";
import { el } from "./dom.js";
import {
  formatBytes,
  formatClock,
  formatCount,
  formatCpu,
  formatShare,
  formatSpan,
  plural,
  shortened,
} from "./format.js";
import { growthDoubts, rankedGrowth } from "./growth.js";
import { groupBy } from "./numbers.js";
import { amountOf, cpuRows, rankFunctions } from "./ranking.js";
import { chosenDeaths, isChosen, subjectLabel } from "./selection.js";
import { link, state } from "./state.js";
import { functionLink } from "./top-cpu.js";
import { growthLink, growthName } from "./top-growth.js";

/**
 * @typedef {import("./dom.js").Child} Child
 * @typedef {import("./data.js").Trend} Trend
 */

const DEATHS_TOLD = 3;
const TRENDS_TOLD = 2;
const FORECAST_MAX = 365 * 86400e6;

/**
 * @param {string} topic
 * @param {Child[]} words
 */
function sentence(topic, ...words) {
  return el("li", { class: `about-${topic}` }, ...words);
}

function deathSentences() {
  const deaths = chosenDeaths();
  const alike = groupBy(deaths, (each) =>
    [each.name, each.cause, each.signal, each.culprit, each.certain].join(),
  );
  const told = [...alike.values()].slice(0, DEATHS_TOLD);
  const untold = deaths.length - told.flat().length;
  const atLeast = report.deathCount > report.deaths.length ? "At least " : "";

  return [
    ...told.map(([death, ...others]) =>
      sentence(
        "death",
        link({}, { why: death.id }, `${death.name} (${death.pid})`),
        ` ${fateOf(death)}. `,
        others.length > 0 &&
          `${atLeast}${formatCount(others.length)} more of that name met the same end. `,
        doubtBadge(deathDoubts([death])),
      ),
    ),
    untold > 0 && sentence("death", `The list of deaths below has ${formatCount(untold)} more.`),
    deaths.length === 0 &&
      report.filters !== null &&
      report.deaths.length === report.deathCount &&
      sentence(
        "calm",
        "No process is known to have crashed, been killed or been refused memory",
        report.unknownEnds > 0 && state.subject === EVERYTHING
          ? `, but how ${formatCount(report.unknownEnds)} in this report ended is unknown.`
          : ".",
      ),
  ];
}

/** @param {Trend} trend */
function forecastOf({ limit, limitValue, timeLeft, isReached, subject }) {
  const value = limit === "vm.max_map_count" ? formatCount(limitValue) : formatBytes(limitValue);
  const name = `${limit === "cgroup" ? "its cgroup's limit" : limit} of ${value}`;
  const { until } = report.subjects[subject];

  if (isReached) return `It ${until === null ? "has " : ""}reached ${name}.`;
  if (!timeLeft || timeLeft > FORECAST_MAX) return "";
  const at = formatClock((until === null ? report.span : until) + timeLeft, 60e6);
  const pace = limit === "cgroup" ? "As the cgroup fills," : "At the rate at which it maps,";
  return `${pace} it meets ${name} in ${formatSpan(timeLeft)}, at ${at}.`;
}

/** @param {Trend} trend */
function trendSentence(trend) {
  const { subject, rate, span, resident } = trend;
  const [factor, unit] = span > 600e6 ? [3600, "an hour"] : [1, "a second"];
  const hasEnded = report.subjects[subject].until !== null;

  return sentence(
    "trend",
    state.first > 0 || state.end < report.slices ? "In the whole report, the" : "The",
    " resident memory of ",
    link({}, { view: "memory", subject }, subjectLabel(subject)),
    ` ${hasEnded ? "grew" : "grows"} by `,
    figure(rate, `${formatBytes(rate * factor)} ${unit}`),
    `, measured over ${formatSpan(span)}, and ${hasEnded ? "came to" : "is at"} `,
    `${formatBytes(resident)}. ${forecastOf(trend)} `,
    doubtBadge(mappingDoubts({ first: 0, end: report.slices }, subject)),
  );
}

/** A trend is that at a process's end, or the report's. One that ended well is no news. */
function trendSentences() {
  const isNews = (/** @type {Trend} */ trend) => {
    const { since, until } = report.subjects[trend.subject];
    const last = sliceOf(until === null ? report.span : until);
    const isLong = Number(until) - Number(since) > report.span / 2;
    const hasDied = report.deaths.some(({ subject }) => subject === trend.subject);
    return (
      isChosen(trend) &&
      last >= state.first &&
      last < state.end &&
      (until === null || isLong || hasDied || state.subject !== EVERYTHING)
    );
  };
  const urgency = (/** @type {Trend} */ trend) =>
    trend.isReached ? 0 : Math.min(trend.timeLeft || FORECAST_MAX, FORECAST_MAX);

  return report.trends
    .filter(isNews)
    .sort((a, b) => urgency(a) - urgency(b) || b.rate * b.span - a.rate * a.span)
    .slice(0, TRENDS_TOLD)
    .map(trendSentence);
}

function growthSentence() {
  const [row] = rankedGrowth();

  return (
    row !== undefined &&
    sentence(
      "growth",
      `The largest growth is ${formatBytes(row.bytes)} in ${subjectLabel(row.subject)}, from `,
      growthLink(row, shortened(growthName(row))),
      ". ",
      doubtBadge(growthDoubts([row])),
    )
  );
}

/** @param {number} whole */
function busiestPart(whole) {
  const [[subject, weight]] = [...groupBy(cpuRows(), (row) => row.subject)]
    .map(([each, rows]) => [each, amountOf(rows).weight])
    .sort((a, b) => b[1] - a[1]);

  if (subject === state.subject || report.subjects.length <= 2) return [];
  return [
    `, ${formatShare(weight / whole)} of it in `,
    link({}, { view: "cpu", subject }, subjectLabel(subject)),
  ];
}

/** @returns {Child} */
function cpuSentence() {
  const { rows, whole, isCompared } = rankFunctions();
  if (rows.length === 0) return false;

  const moved = rows.find((row) => !row.isNoise);
  const [hottest] = [...rows].sort((a, b) => b.share - a.share);
  const named = (/** @type {typeof hottest} */ { func }) =>
    functionLink(func, shortened(func.name));
  const change = !moved
    ? ["No share differs from the baseline's by more than sampling noise. "]
    : [
        "Against the baseline, ",
        named(moved),
        ` went from ${formatShare(moved.share - moved.change)} to ${formatShare(moved.share)}. `,
      ];
  return sentence(
    "cpu",
    `The CPU time is ${formatCpu(whole.weight)} in ${plural(whole.count, "sample")}`,
    ...busiestPart(whole.weight),
    ". The hottest function is ",
    named(hottest),
    `, with ${formatShare(hottest.share)}. `,
    ...(isCompared ? change : []),
    doubtBadge(sampleDoubts()),
  );
}

export function summaryCard() {
  /** @type {Child[]} */
  const sentences = [...deathSentences(), ...trendSentences(), growthSentence(), cpuSentence()];

  return (
    sentences.some(Boolean) &&
    el(
      "section",
      { id: "summary", class: "card", "aria-label": "What happened" },
      el("ul", {}, ...sentences),
    )
  );
}
