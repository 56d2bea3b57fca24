// What matters, first: top growth, top CPU, stale objects and gaps.
import { EVERYTHING, cpu, hasBaseline, mapped, points, report } from "./data.js";
import { button, el, fill, notice, pairs } from "./dom.js";
import {
  baseName,
  formatBytes,
  formatClock,
  formatCount,
  formatDate,
  formatShare,
  formatSpan,
  plural,
  signed,
} from "./format.js";
import { aggregationOf, formatWeight, shareOf } from "./profiles.js";
import {
  baselineRows,
  chosenGaps,
  cpuRows,
  isChosen,
  isInRange,
  mappedRows,
  memoryBySlice,
  stackOf,
  totalBytes,
} from "./selection.js";
import { state, update } from "./state.js";

/** @typedef {import("./dom.js").Child} Child */

const TOP_ROWS = 6;
const CALLERS_SHOWN = 4;
const CHANGE_MIN = 0.005; // Less gets no colour.
// Whoever maps memory does it through these, so their functions tell nothing apart.
const C_LIBRARY = /^(libc\.so|ld-)/;

/**
 * @param {string} id
 * @param {string} title
 * @param {string} summary
 * @param {Child[]} body
 */
function summaryCard(id, title, summary, ...body) {
  return el(
    "section",
    { id, class: "card" },
    el("div", { class: "toolbar" }, el("h2", {}, title, el("small", {}, summary))),
    ...body,
  );
}

/**
 * @param {{name: string, detail: string, value: string, extra: Child, part: number,
 *          action: () => void}} row
 */
function rankedRow({ name, detail, value, extra, part, action }) {
  const row = button(
    { class: "ranked", title: `${name}\n${detail}` },
    action,
    el("code", {}, name),
    el("b", {}, value),
    el("small", {}, detail),
    el("small", {}, extra),
  );
  row.style.setProperty("--part", `${100 * part}%`);
  return row;
}

/**
 * @template T
 * @param {Map<T, {now: number, before: number, count: number}>} sums
 * @param {T} key
 */
function sumFor(sums, key) {
  const sum = sums.get(key) || { now: 0, before: 0, count: 0 };
  sums.set(key, sum);
  return sum;
}

function growthCard() {
  const sums = new Map();
  /** @type {Map<number, Set<string>>} */
  const names = new Map();
  for (const row of mappedRows(true)) {
    // As in mmapctl growth: by stack, else by name.
    const { parent, func } = mapped.nodes[row.node];
    const key = (parent || row.node) * report.subjects.length + row.subject;
    const sum = sumFor(sums, key);
    names.set(key, (names.get(key) || new Set()).add(func.name));
    sum.now += row.weight;
    sum.count += row.count;
  }

  const ranked = [...sums].sort((a, b) => b[1].now - a[1].now).slice(0, TOP_ROWS);
  const rows = ranked.map(([key, sum]) => {
    const subject = key % report.subjects.length;
    const stack = stackOf(mapped, Math.floor(key / report.subjects.length));
    const [file, ...others] = names.get(key) || [];
    const culprit = stack.findIndex(({ object }) => !C_LIBRARY.test(object));
    const callers = stack.slice(Math.max(culprit, 0)).map(({ name }) => name);
    const [name] = callers;
    const detail = [
      state.subject === EVERYTHING && report.subjects.length > 2 && subjectLabel(subject),
      name !== file &&
        baseName(file) + (others.length > 0 ? ` and ${plural(others.length, "other")}` : ""),
      callers
        .slice(1, 1 + CALLERS_SHOWN)
        .map((caller) => `← ${caller}`)
        .join(" "),
    ];
    return rankedRow({
      name,
      detail: detail.filter(Boolean).join(" · "),
      value: `+${formatBytes(sum.now)}`,
      extra: plural(sum.count, "mapping"),
      part: sum.now / ranked[0][1].now,
      action: () => update({ view: "mapped", search: name }),
    });
  });
  return summaryCard(
    "top-growth",
    "Top growth",
    "mapped in the range, and still there",
    ...rows,
    rows.length === 0 && notice("Nothing that was mapped in this range is left."),
    report.noMapStacks && notice(report.noMapStacks),
  );
}

/** @param {number} index */
function subjectLabel(index) {
  const { name, detail } = report.subjects[index];
  return detail ? `${name} (${detail.split(",")[0]})` : name;
}

function cpuCard() {
  const sums = new Map();
  const whole = { now: 0, before: 0 };
  for (const row of cpuRows()) {
    sumFor(sums, cpu.nodes[row.node].func).now += row.weight;
    whole.now += row.weight;
  }
  for (const row of baselineRows()) {
    sumFor(sums, cpu.nodes[row.node].func).before += row.weight;
    whole.before += row.weight;
  }

  const ranked = [...sums].filter((each) => each[1].now).sort((a, b) => b[1].now - a[1].now);
  const rows = ranked.slice(0, TOP_ROWS).map(([func, sum]) => {
    const change = sum.now / whole.now - shareOf(sum.before, whole.before);
    return rankedRow({
      name: func.name,
      detail: func.object,
      value: formatShare(sum.now / whole.now),
      extra: hasBaseline
        ? el(
            "span",
            { class: Math.abs(change) < CHANGE_MIN ? "" : change > 0 ? "more" : "less" },
            `${signed(change, formatShare)} on the baseline`,
          )
        : formatWeight(cpu, sum.now),
      part: sum.now / ranked[0][1].now,
      action: () => update({ view: "cpu", search: func.name }),
    });
  });
  return summaryCard(
    "top-cpu",
    "Top CPU",
    "by time in the function itself",
    ...rows,
    rows.length === 0 && notice(report.noSamples || "There is no sample in this range."),
  );
}

/**
 * @param {string[]} titles
 * @param {Child[][]} rows
 */
function table(titles, rows) {
  return el(
    "div",
    { class: "scroller", tabindex: "0" },
    el(
      "table",
      {},
      el("thead", {}, el("tr", {}, ...titles.map((title) => el("th", {}, title)))),
      el("tbody", {}, ...rows.map((row) => el("tr", {}, ...row.map((cell) => el("td", {}, cell))))),
    ),
  );
}

/**
 * @param {number} shown
 * @param {number} all Those that were gathered. Gathering has a limit too.
 */
function leftOut(shown, all) {
  return (
    all > shown &&
    notice(
      `Aggregated: the page has the first ${formatCount(shown)} of at least ${formatCount(all)}.`,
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
  return summaryCard(
    "stale",
    "Stale objects",
    "code since replaced on disk",
    rows.length > 0
      ? table(["File", report.noun || "User", "Replaced", "State"], rows)
      : notice("Nothing is known to have run a replaced file."),
    leftOut(report.stale.length, report.staleCount),
  );
}

/** @param {import("./data.js").Gap[]} gaps */
function gapsCard(gaps) {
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
  return summaryCard(
    "gaps",
    "Gaps",
    "what the recorder missed",
    rows.length > 0
      ? table(["Cause", "From", "For", "Missed", "Records"], rows)
      : notice("There is no gap in this range."),
    leftOut(report.gaps.length, report.gapCount),
  );
}

function aboutCard() {
  const notes = [
    ...report.notes,
    ...aggregationOf(cpu),
    ...aggregationOf(mapped),
  ];
  /** @type {[Child, Child][]} */
  const facts = report.facts.map(([name, value]) => [name, value]);

  return summaryCard(
    "about",
    "This report",
    "",
    pairs([["From", formatDate(0)], ["Until", formatDate(report.span)], ...facts]),
    notes.length > 0 && el("ul", { id: "notes" }, ...notes.map((note) => el("li", {}, note))),
  );
}

/**
 * @param {number} staleCount
 * @param {number} gapCount
 */
function tiles(staleCount, gapCount) {
  const memory = memoryBySlice().slice(state.first, state.end);
  const peak = (/** @type {"resident" | "mappings"} */ key) =>
    Math.max(...memory.map((point) => (point ? point[key] : 0)));
  const tile = (/** @type {string} */ name, /** @type {string} */ value, isAlarming = false) =>
    el(
      "div",
      { class: isAlarming ? "card tile warning" : "card tile" },
      el("small", {}, name),
      el("b", {}, value),
    );

  return el(
    "div",
    { id: "tiles" },
    points.length > 0 && tile("Mapped, at most", formatBytes(Math.max(...memory.map(totalBytes)))),
    peak("resident") > 0 && tile("Resident, at most", formatBytes(peak("resident"))),
    peak("mappings") > 0 && tile("Mappings, at most", formatCount(peak("mappings"))),
    cpu.rows.length > 0 &&
      tile(
        cpu.type.weight,
        formatWeight(
          cpu,
          cpuRows().reduce((sum, row) => sum + row.weight, 0),
        ),
      ),
    tile("Stale objects", formatCount(staleCount), staleCount > 0),
    tile("Gaps", formatCount(gapCount), gapCount > 0),
  );
}

/** @returns {import("./state.js").View} */
export function overviewView() {
  const element = el("div", { class: "overview" });

  return {
    element,
    draw() {
      const stale = report.stale.filter((each) => isChosen(each) && isInRange(each));
      const gaps = chosenGaps().filter(isInRange);
      const hasMappings = mapped.rows.length > 0;

      element.classList.toggle("without-growth", !hasMappings);
      fill(
        element,
        tiles(new Set(stale.map((each) => each.path)).size, gaps.length),
        hasMappings && growthCard(),
        cpuCard(),
        staleCard(stale),
        gapsCard(gaps),
        aboutCard(),
      );
    },
  };
}
