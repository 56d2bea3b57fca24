// What matters, first: a summary, top growth, top CPU, deaths, stale objects and gaps.
import { TOP_ROWS, figure, table, titledCard } from "./cards.js";
import { MARK, doubtBadge, mappingDoubts, marksIn, sampleDoubts } from "./certainty.js";
import { CPU_CUT_NOTE } from "./cpu.js";
import { EVERYTHING, cpu, report } from "./data.js";
import { deathDoubts, fateOf } from "./deaths.js";
import { el, fill, notice, pairs } from "./dom.js";
import {
  formatBytes,
  formatClock,
  formatCount,
  formatCpu,
  formatDate,
  formatSpan,
} from "./format.js";
import { growthDoubts, rankedGrowth } from "./growth.js";
import { holdings, points } from "./memory-data.js";
import { amountOf, cpuRows, topCommand } from "./ranking.js";
import {
  chosenDeaths,
  chosenGaps,
  commandFor,
  isChosen,
  isInRange,
  mappedBytes,
  memoryBySlice,
  residentPeak,
  subjectLabel,
  widenedRange,
} from "./selection.js";
import { link, state } from "./state.js";
import { summaryCard } from "./summary.js";
import { cpuCard } from "./top-cpu.js";
import { growthCard } from "./top-growth.js";

/** @typedef {import("./dom.js").Child} Child */

/**
 * @param {number} shown
 * @param {number} all Those that were gathered. Gathering has a limit too.
 */
function leftOut(shown, all) {
  return (
    all > shown &&
    notice(`Aggregated: the page has ${formatCount(shown)} of at least ${formatCount(all)}.`)
  );
}

function deathsCard() {
  const rows = chosenDeaths().map((death) => [
    link({}, { why: death.id }, `${death.name} (${death.pid})`),
    el("span", { class: "prose" }, fateOf(death), " ", doubtBadge(deathDoubts([death]))),
  ]);
  return (
    (rows.length > 0 || report.deathCount > report.deaths.length) &&
    titledCard(
      "deaths",
      ["Deaths", el("small", {}, "the gravest first")],
      table(["Process", "What happened"], rows),
      leftOut(report.deaths.length, report.deathCount),
    )
  );
}

/** @param {import("./data.js").Stale[]} stale */
function staleCard(stale) {
  const rows = stale.map((each) => [
    el("code", { title: `${each.path}\nbuild id ${each.buildId || "unknown"}` }, each.path),
    el("span", {}, each.user, el("small", {}, each.unit)),
    each.replaced === null ? "" : formatClock(each.replaced, 60e6),
    each.until === null
      ? el("span", { class: "badge" }, "still runs")
      : `until ${formatClock(each.until, 60e6)}`,
  ]);
  return titledCard(
    "stale",
    ["Stale objects", el("small", {}, "code since replaced on disk")],
    rows.length > 0
      ? table(["File", report.noun || "User", "Replaced", "State"], rows)
      : notice("Nothing is known to have run a replaced file."),
    leftOut(report.stale.length, report.staleCount),
  );
}

/** @param {import("./data.js").Gap[]} gaps */
function gapsCard(gaps) {
  const bits = marksIn(state, state.subject);
  const rows = gaps.map((gap) => [
    el("span", { class: "badge" }, gap.cause),
    formatClock(gap.since || 0),
    formatSpan(Math.max(Number(gap.until) - Number(gap.since), 0)),
    el(
      "span",
      {},
      gap.samplesOnly ? "samples" : "mappings and samples",
      el("small", {}, gap.subject !== EVERYTHING && subjectLabel(gap.subject)),
    ),
    gap.lost ? formatCount(gap.lost) : "unknown",
  ]);
  const ifNone =
    bits & (MARK.gap | MARK.sampleGap)
      ? "The gaps of this range are not among those listed."
      : bits & (MARK.unsettled | MARK.unsettledAtStart)
        ? "There is no gap in this range, but mappings were not yet exact again at its start."
        : "There is no gap in this range.";

  return titledCard(
    "gaps",
    ["Gaps", el("small", {}, "what the recorder missed")],
    rows.length > 0 ? table(["Cause", "From", "For", "Missed", "Records"], rows) : notice(ifNone),
    leftOut(report.gaps.length, report.gapCount),
  );
}

function aboutCard() {
  const notes = [...report.notes, ...(cpu.cut ? [CPU_CUT_NOTE] : [])];
  if (report.sitesCut) notes.push("Aggregated: the smallest mappings are shown as [other].");

  /** @type {[Child, Child][]} */
  const facts = report.facts.map(([name, value]) => [name, value]);
  const commands = [
    commandFor("growth", widenedRange(report.holdingStep)),
    commandFor("usage", state),
    commandFor(topCommand(), widenedRange(cpu.step)),
  ].flatMap((command) => (command ? [el("code", {}, command)] : []));

  return titledCard(
    "about",
    ["This report"],
    pairs([
      ["From", formatDate(0)],
      ["Until", formatDate(report.span)],
      ...facts,
      ["In a terminal", commands.length > 0 && el("div", { id: "commands" }, ...commands)],
    ]),
    notes.length > 0 && el("ul", { id: "notes" }, ...notes.map((note) => el("li", {}, note))),
  );
}

/**
 * @param {string} name
 * @param {number} value
 * @param {(value: number) => string} format
 * @param {string[]} doubts
 */
function tile(name, value, format, doubts) {
  return el(
    "div",
    { class: "card tile" },
    el("small", {}, name),
    el("b", {}, figure(value, format(value)), doubtBadge(doubts)),
  );
}

/**
 * @param {string} name
 * @param {number} count
 * @param {boolean} hasMore Than the page lists.
 */
function alarmTile(name, count, hasMore) {
  const element = tile(name, count, (n) => formatCount(n) + (hasMore ? "+" : ""), []);
  element.classList.toggle("warning", count > 0 || hasMore);
  return element;
}

function memoryTiles() {
  const memory = memoryBySlice().slice(state.first, state.end);
  const resident = Math.max(...memory.map(residentPeak));
  const mappings = Math.max(...memory.map((point) => (point ? point.mappings : 0)));
  const doubts = mappingDoubts();

  return [
    resident > 0 && tile("Resident, at most", resident, formatBytes, doubts),
    tile("Mapped, at most", Math.max(...memory.map(mappedBytes)), formatBytes, doubts),
    mappings > 0 && tile("Mappings, at most", mappings, formatCount, doubts),
  ];
}

/** @returns {import("./state.js").View} */
export function overviewView() {
  const element = el("div", { class: "overview" });

  function draw() {
    const stale = report.stale.filter((each) => isChosen(each) && isInRange(each));
    const gaps = chosenGaps().filter((gap) => isInRange(gap));
    const hasGap = (marksIn(state, state.subject) & (MARK.gap | MARK.sampleGap)) > 0;

    element.classList.toggle("without-growth", holdings.length === 0);
    fill(
      element,
      summaryCard(),
      el(
        "div",
        { id: "tiles" },
        ...(points.length > 0 ? memoryTiles() : []),
        cpu.rows.length > 0 &&
          tile("CPU time", amountOf(cpuRows()).weight, formatCpu, sampleDoubts()),
        alarmTile("Stale objects", new Set(stale.map((each) => each.path)).size, false),
        alarmTile("Gaps", gaps.length, hasGap && report.gapCount > report.gaps.length),
      ),
      holdings.length > 0 && growthCard(),
      cpuCard(),
      deathsCard(),
      staleCard(stale),
      gapsCard(gaps),
      aboutCard(),
    );
  }
  return {
    element,
    draw,
    doubts: () => [
      ...mappingDoubts(),
      ...growthDoubts(rankedGrowth().slice(0, TOP_ROWS)),
      ...sampleDoubts(),
      ...deathDoubts(chosenDeaths()),
    ],
  };
}
