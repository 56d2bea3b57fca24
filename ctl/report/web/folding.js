// A scale for addresses. Nearly all of an address space is empty, and its mappings differ a
// millionfold in size. So empty stretches are folded, and height goes with a root of size.

/**
 * @typedef {{start: number, end: number, from: number, to: number}} Fold An empty stretch.
 * @typedef {{positions: Map<number, number>, folds: Fold[]}} Folding Positions run from 0 to 1,
 *   and are there for the start and end of each box.
 */

const FOLDS_MAX = 12;
const FOLD_PAGES_MIN = 1024;
const FOLD_HEIGHT = 0.023;

/** @param {import("./memory-data.js").Box[]} list */
function stretchesOf(list) {
  /** @type {Map<number, number>} */
  const changes = new Map();
  for (const { start, end } of list) {
    changes.set(start, (changes.get(start) || 0) + 1);
    changes.set(end, (changes.get(end) || 0) - 1);
  }

  const edges = [...changes.keys()].sort((a, b) => a - b);
  let depth = 0;
  return edges.slice(1).map((end, i) => {
    depth += Number(changes.get(edges[i]));
    return { start: edges[i], end, isEmpty: depth === 0, height: 0 };
  });
}

/**
 * @param {import("./memory-data.js").Box[]} list
 * @returns {Folding}
 */
export function foldAddresses(list) {
  const stretches = stretchesOf(list);
  const folded = new Set(
    stretches
      .filter(({ start, end, isEmpty }) => isEmpty && end - start >= FOLD_PAGES_MIN)
      .sort((a, b) => b.end - b.start - (a.end - a.start))
      .slice(0, FOLDS_MAX),
  );

  /** @type {(typeof stretches)[]} */
  const regions = [[]];
  for (const stretch of stretches) {
    if (folded.has(stretch)) regions.push([]);
    else if (!stretch.isEmpty) regions[regions.length - 1].push(stretch);
  }

  // Each region's share is a root of its parts' sum, so that none crowds out the others.
  const sizeOf = (/** @type {{start: number, end: number}} */ part) =>
    (part.end - part.start) ** 0.4;
  const sums = regions.map((parts) => parts.reduce((sum, part) => sum + sizeOf(part), 0));
  const whole = sums.reduce((total, sum) => total + sum ** 0.6, 0);
  const room = 1 - folded.size * FOLD_HEIGHT;
  regions.forEach((parts, i) => {
    for (const part of parts) part.height = (room * sizeOf(part) * sums[i] ** -0.4) / whole;
  });

  /** @type {Folding} */
  const folding = { positions: new Map(), folds: [] };
  let position = 0;
  for (const stretch of stretches) {
    const { start, end } = stretch;
    const from = position;
    position += folded.has(stretch) ? FOLD_HEIGHT : stretch.height;
    folding.positions.set(start, from).set(end, position);
    if (folded.has(stretch)) folding.folds.push({ start, end, from, to: position });
  }
  return folding;
}
