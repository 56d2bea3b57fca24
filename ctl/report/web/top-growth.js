// The card with the first rows of `mmapctl growth`.
import { TOP_ROWS, figure, rankedRow, titledCard } from "./cards.js";
import { doubtBadge } from "./certainty.js";
import { EVERYTHING, isOfLanguage, report } from "./data.js";
import { el, notice } from "./dom.js";
import { baseName, formatBytes, plural } from "./format.js";
import { callersOf, growthDoubts, growthRows, rankedGrowth } from "./growth.js";
import { sumOf } from "./numbers.js";
import { subjectLabel, wideningOf } from "./selection.js";
import { link, state } from "./state.js";

/** @typedef {import("./growth.js").GrowthRow} GrowthRow */

const CALLERS_SHOWN = 4;
// Whoever maps or allocates memory does it through these, so their functions tell nothing apart.
const C_LIBRARY = /^(libc\.so|libc\.musl|ld-)/;

/**
 * A runtime's insides are left out. What only the loader has mapped is better known by its file.
 * @param {GrowthRow} row
 */
function culpritsOf(row) {
  const callers = callersOf(row);
  const first = callers.findIndex(({ object }) => !C_LIBRARY.test(object));
  if (callers.some(isOfLanguage)) return callers.filter(isOfLanguage).map(({ name }) => name);

  const isLoaded = first < 0 && row.parts[0].site.func.name.startsWith("/");
  return isLoaded ? [] : callers.slice(Math.max(first, 0)).map(({ name }) => name);
}

/** @param {GrowthRow} row */
export function growthName(row) {
  if (row.pool) return `the ${report.pools[row.pool - 1].name} pool`;
  return culpritsOf(row)[0] || baseName(row.parts[0].site.func.name);
}

/**
 * A link to the same figures in a flame graph.
 * @param {GrowthRow} row
 * @param {import("./dom.js").Child[]} children
 */
export function growthLink({ subject, node }, ...children) {
  const options = { "mapped.mode": "Growth", "mapped.zoom": String(node), "mapped.search": "" };
  return link({}, { view: "mapped", subject, options }, ...children);
}

/** @param {GrowthRow} row */
function originOf(row) {
  if (row.pool) return row.isRemainder ? "beyond its allocations" : "no caller is blamed";

  const [name, ...others] = new Set(row.parts.map(({ site }) => site.func.name));
  const [culprit, ...callers] = culpritsOf(row);
  const reserved = sumOf(row.parts, (part) => (part.site.isReserved ? part.bytes : 0));
  const parts = [
    row.kind === "mapping" &&
      [
        culprit && baseName(name),
        others.length && `and ${plural(others.length, culprit ? "other" : "other file")}`,
      ]
        .filter(Boolean)
        .join(" "),
    reserved > row.bytes / 2 && "reserved",
    callers
      .slice(0, CALLERS_SHOWN)
      .map((caller) => `← ${caller}`)
      .join(" "),
  ];
  return parts.filter(Boolean).join(" · ");
}

/** @param {GrowthRow[]} shown */
function poolAdvice(shown) {
  const isSeenInto = (/** @type {GrowthRow} */ pool) =>
    pool.hosting &&
    growthRows().some((row) => row.subject === pool.subject && row.kind === "allocations");
  const pools = new Set(shown.filter((row) => row.pool && !isSeenInto(row)).map((row) => row.pool));

  return [...pools].map((pool) => {
    const { name, advice } = report.pools[pool - 1];
    return notice(`Many callers share the ${name} pool. To see inside, ${advice}.`);
  });
}

export function growthCard() {
  const ranked = rankedGrowth();
  const shown = ranked.slice(0, TOP_ROWS);
  const unranked = sumOf(growthRows(), (row) => row.bytes) - sumOf(ranked, (row) => row.bytes);
  const largest = Math.max(...shown.map((row) => row.bytes));
  const namesSubjects = state.subject === EVERYTHING && report.subjects.length > 2;
  const widening = wideningOf(report.holdingStep);

  const rows = shown.map((row) => {
    const element = rankedRow(growthLink(row), {
      name: growthName(row),
      detail: [namesSubjects && subjectLabel(row.subject), originOf(row)]
        .filter(Boolean)
        .join(" · "),
      value: figure(row.bytes, `+${formatBytes(row.bytes)}`),
      extra: figure(row.count, plural(row.count, row.kind === "allocations" ? "block" : "mapping")),
      part: row.bytes / largest,
    });
    element.dataset.kind = row.kind;
    return element;
  });
  return titledCard(
    "top-growth",
    [
      "Top growth",
      el("small", {}, "new in the range, and still there"),
      doubtBadge(growthDoubts(shown)),
    ],
    ...rows,
    rows.length === 0 && !unranked && notice("Nothing that was mapped in this range is left."),
    unranked > 0 &&
      notice(`Aggregated: minor processes and stacks kept ${formatBytes(unranked)} in all.`),
    widening && notice(widening),
    ...poolAdvice(shown),
    report.noMapStacks &&
      shown.some(({ kind }) => kind === "mapping") &&
      notice(report.noMapStacks),
  );
}
