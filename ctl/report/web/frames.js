// Sums a tree of calls for a flame graph.

/**
 * @typedef {import("./data.js").Sum} Sum
 * @typedef {{func: import("./data.js").Func, parent: Frame | null, children: Frame[], id: number,
 *            total: number, self: number, count: number, baseline: number, baselineSelf: number,
 *            baselineCount: number}} Frame
 */

/**
 * Every node with its sums, the root first. Only those with a weight are linked.
 * @param {import("./data.js").TreeNode[]} nodes
 * @param {Sum[]} rows
 * @param {Sum[]} [baseline]
 */
export function sumFrames(nodes, rows, baseline = []) {
  /** @type {Frame[]} */
  const frames = nodes.map(({ func }, id) => ({
    func,
    id,
    parent: null,
    children: [],
    total: 0,
    self: 0,
    count: 0,
    baseline: 0,
    baselineSelf: 0,
    baselineCount: 0,
  }));

  for (const row of rows) {
    frames[row.node].self += row.weight;
    frames[row.node].count += row.count;
  }
  for (const row of baseline) {
    frames[row.node].baselineSelf += row.weight;
    frames[row.node].baselineCount += row.count;
  }
  for (const frame of [...frames].reverse()) {
    frame.total += frame.self;
    frame.baseline += frame.baselineSelf;
    if (frame.id === 0 || !(frame.total || frame.baseline)) continue;
    const parent = frames[nodes[frame.id].parent];
    frame.parent = parent;
    parent.children.push(frame);
    parent.total += frame.total;
    parent.count += frame.count;
    parent.baseline += frame.baseline;
    parent.baselineCount += frame.baselineCount;
  }
  return frames;
}
