// Reads what page-memory.c writes; report.h explains it. Addresses are counted in pages.
import { PAGE_SIZE, functions, labelFunc, records, report } from "./data.js";

/**
 * @typedef {import("./data.js").Func} Func
 * @typedef {import("./data.js").TreeNode} TreeNode
 * @typedef {{subject: number, slice: number, mappings: number, swap: number, highWater: number,
 *            cgroupLimit: number, others: number, addressLimit: number, resident: number[],
 *            bytes: number[]}} Point
 * @typedef {{pool: number, hosting: number}} Role A pool counts from 1.
 * @typedef {{lines: number, func: Func, firstShown: number, isReserved: boolean, isMissed: boolean,
 *            roles: Role[], caller: number, leaf: number}} Site
 *   `lines` is the end of its stack in lineTree. In siteTree that is `caller`, whose child `leaf`
 *   names what was mapped.
 * @typedef {{site: Site, subject: number, isFinal: boolean, isOpened: boolean, isBlocks: boolean,
 *            from: number, until: number, youngFrom: number, youngUntil: number, count: number,
 *            bytes: number}} Holding
 * @typedef {{tid: number, name: string}} Thread
 * @typedef {{subject: number, site: Site, start: number, end: number, since: number,
 *            until: number | null, lastSeen: number | null, mappedBy: Thread | undefined,
 *            endedBy: Thread | undefined, perms: string, kind: number, call: string, birth: string,
 *            ending: string, isUncertain: boolean, merged: number}} Box
 *   One that bounds `merged` small ones has only its place and time.
 */

export const RESIDENT_KINDS = ["resident", "file", "shared", "anonymous"];
const BOX_BIRTHS = ["mapped", "found", "inherited", "changed"];
const BOX_ENDINGS = "lasts unmapped replaced protected moved exec exit vanished unwatched".split(
  " ",
);
const BOX_PERMS = Array.from({ length: 16 }, (_, bits) =>
  [..."rwxs"].map((letter, bit) => (bits & (1 << bit) ? letter : "---p"[bit])).join(""),
);

/** @returns {Point[]} */
function readPoints() {
  const width = 8 + RESIDENT_KINDS.length + report.kinds.length;
  const last = report.subjects.map(() => Array(width - 1).fill(0));

  return records(report.points, width, ([subject, ...changes]) => {
    last[subject] = last[subject].map((value, i) => value + changes[i]);
    const [slice, mappings, ...kibs] = last[subject];
    const [swap, highWater, cgroupLimit, others, addressLimit, ...rest] = kibs.map((n) => n * 1024);
    const bytes = rest.splice(RESIDENT_KINDS.length);
    const limits = { cgroupLimit, others, addressLimit };
    return { subject, slice, mappings, swap, highWater, ...limits, resident: rest, bytes };
  });
}

export const points = readPoints();

/** @type {TreeNode[]} The stacks of sites, with a node for each line. */
export const lineTree = [
  { parent: 0, func: labelFunc("all") },
  ...records(report.calltree, 2, ([back, index], i) => ({
    parent: i + 1 - back,
    func: functions[index],
  })),
];

/** @type {Site[]} The first stands for all that there was no room for. */
export const sites = records(report.sites, 6, ([lines, name, firstShown, bits, ...pools]) => ({
  lines,
  func: functions[name],
  firstShown,
  isReserved: Boolean(bits & 1),
  isMissed: Boolean(bits & 2),
  roles: pools.map((pool, i) => ({ pool, hosting: (bits >> (2 + 2 * i)) & 3 })),
  caller: 0,
  leaf: 0,
}));

/** @type {Holding[]} */
export const holdings = records(report.holdings, 9, ([site, subject, flags, ...rest]) => {
  const [from, until, youngFrom, youngUntil, count, size] = rest;
  return {
    site: sites[site],
    subject,
    isFinal: Boolean(flags & 1),
    isOpened: Boolean(flags & 2),
    isBlocks: Boolean(flags & 4),
    from,
    until,
    youngFrom,
    youngUntil,
    count,
    bytes: flags & 4 ? size : size * PAGE_SIZE,
  };
});

/** A tree with a node for each function. Of its lines, that of the largest site is shown. */
function mergeLines() {
  const nodes = [lineTree[0]];
  /** @type {Map<string, number>} */
  const children = new Map();
  const childOf = (/** @type {number} */ parent, /** @type {Func} */ func) => {
    const key = `${parent} ${func.key}`;
    if (!children.has(key)) children.set(key, nodes.push({ parent, func }) - 1);
    return Number(children.get(key));
  };
  const merged = [0];
  /** @type {(id: number) => number} */
  const mergedOf = (id) => {
    if (id && !merged[id]) merged[id] = childOf(mergedOf(lineTree[id].parent), lineTree[id].func);
    return merged[id];
  };

  const sizes = new Map(sites.map((site) => [site, 0]));
  for (const { site, bytes } of holdings) sizes.set(site, Number(sizes.get(site)) + bytes);
  for (const [site] of [...sizes].sort((a, b) => b[1] - a[1])) {
    site.caller = mergedOf(site.lines);
    site.leaf = childOf(site.caller, site.func);
  }
  return { nodes, pools: report.pools.map(({ name }) => childOf(0, labelFunc(`[${name} pool]`))) };
}

export const { nodes: siteTree, pools: poolNodes } = mergeLines();

/** @returns {Box[]} By subject, then address, then time. */
function readBoxes() {
  const threads = records(report.threads, 2, ([tid, name]) => ({
    tid: Number(tid),
    name: String(name),
  }));
  let [subject, start] = [0, 0];

  return records(report.boxes, 10, ([step, site, rise, pages, since, life, unseen, ...rest]) => {
    const [mappedBy, endedBy, bits] = rest;
    subject += step;
    start += rise;
    return {
      subject,
      site: sites[Math.max(site, 0)],
      merged: Math.max(-site, 0),
      start,
      end: start + pages,
      since,
      until: life < 0 ? null : since + life,
      lastSeen: unseen < 0 ? null : since + life - unseen,
      mappedBy: threads[mappedBy - 1],
      endedBy: threads[endedBy - 1],
      perms: BOX_PERMS[bits & 15],
      kind: (bits >> 4) & 7,
      ending: BOX_ENDINGS[(bits >> 7) & 15],
      call: report.calls[(bits >> 11) & 15],
      birth: BOX_BIRTHS[(bits >> 15) & 3],
      isUncertain: bits >> 17 > 0,
    };
  });
}

export const boxes = readBoxes();

/** @param {Box} box */
export function untilOf(box) {
  return box.until === null ? report.span : box.until;
}
