// The card with the first rows of `mmapctl top`.
import { TOP_ROWS, figure, rankedRow, titledCard } from "./cards.js";
import { doubtBadge, sampleDoubts, unreadRemark } from "./certainty.js";
import { cpu, report } from "./data.js";
import { el, notice } from "./dom.js";
import { baseName, formatCpu, formatShare, signed } from "./format.js";
import { chosenBaseline, rankFunctions } from "./ranking.js";
import { wideningOf } from "./selection.js";
import { link } from "./state.js";

/**
 * A link to where a function is in the flame graph.
 * @param {import("./data.js").Func} func
 * @param {import("./dom.js").Child[]} children
 */
export function functionLink({ name }, ...children) {
  const options = { "cpu.search": name, "cpu.zoom": "", "cpu.mode": "" };
  return link({}, { view: "cpu", options }, ...children);
}

/** @param {{change: number, isNoise: boolean}} row */
function changeOf({ change, isNoise }) {
  const text = `${isNoise ? "~" : ""}${signed(change, formatShare)} on the baseline`;
  return el("span", { class: isNoise ? "" : change > 0 ? "more" : "less" }, figure(change, text));
}

export function cpuCard() {
  const { rows, unranked, isCompared } = rankFunctions();
  const shown = rows.slice(0, TOP_ROWS);
  const remarks = [
    isCompared && shown.some((row) => row.isNoise) && "~ marks what sampling noise can explain. ",
    unranked > 0 && `Aggregated: ${formatShare(unranked)} of the time is in no row. `,
    chosenBaseline().remark,
    wideningOf(cpu.step),
  ].filter(Boolean);

  return titledCard(
    "top-cpu",
    [
      "Top CPU",
      el("small", {}, isCompared ? "by change in share" : "by time in the function itself"),
      doubtBadge(sampleDoubts()),
    ],
    ...shown.map((row) =>
      rankedRow(functionLink(row.func), {
        name: row.func.name,
        detail: [row.func.object, baseName(row.func.file)].filter(Boolean).join(" · "),
        value: figure(row.share, formatShare(row.share)),
        extra: isCompared ? changeOf(row) : figure(row.self.weight, formatCpu(row.self.weight)),
        part: Math.abs(row.change / shown[0].change) || 0,
      }),
    ),
    rows.length === 0 && notice(report.noSamples || "There is no sample in this range."),
    remarks.length > 0 && notice(remarks.join("")),
    unreadRemark(report.unreadInSamples),
  );
}
