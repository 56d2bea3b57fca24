// How processes ended: in a sentence, as marks on the timeline, and in full as `why` tells it.
import { report } from "./data.js";
import { byId, el, fill, focusOn, notice } from "./dom.js";
import { formatClock, formatZone, shortened, zoneOffset } from "./format.js";
import { isChosen } from "./selection.js";
import { link, state, update } from "./state.js";

/** @typedef {import("./data.js").Death} Death */

const MARK_WIDTH = 13;

/** @param {Death} death Gives what follows its name in a sentence. */
export function fateOf({ cause, signal, summary, culprit, time }) {
  const blow = cause === "alive" ? `got ${signal}` : `was killed by ${signal}`;
  const deed =
    cause === "oom"
      ? "was killed"
      : signal
        ? culprit
          ? `crashed with ${signal} in ${shortened(culprit)}`
          : blow
        : cause === "alive"
          ? "ran short of memory"
          : "ended";
  return `${deed} at ${formatClock(time, 60e6)}${summary ? `: ${summary}` : ""}`;
}

/** @param {Death[]} deaths */
export function deathDoubts(deaths) {
  return deaths.every(({ certain }) => certain) ? [] : ["the log lacks details of a process's end"];
}

/**
 * Where several would overlap, the gravest stays. The Overview lists them all.
 * @param {(time: number) => number} xOfTime
 */
export function deathMarks(xOfTime) {
  /** @type {number[]} */
  const taken = [];

  return report.deaths.filter(isChosen).flatMap((death) => {
    const x = xOfTime(death.time);
    if (taken.some((other) => Math.abs(other - x) < MARK_WIDTH)) return [];
    const title = `${death.name} (${death.pid}) ${fateOf(death)}`;
    const mark = link({ class: "death", title, "aria-label": title }, { why: death.id }, "✕");
    taken.push(x);
    mark.style.left = `${x}px`;
    return [mark];
  });
}

/** @param {Death} death */
export function accountOf(death) {
  const zone = report.zone * 1e6;

  return [
    el("pre", {}, death.account.join("\n")),
    !death.certain && el("p", { class: "warning" }, "This is uncertain: the log lacks details."),
    zone !== zoneOffset() && notice(`These times are in ${formatZone(zone)}.`),
  ];
}

/** Returns the function that draws it. */
export function setUpWhy() {
  const dialog = /** @type {HTMLDialogElement} */ (byId("why"));
  const close = (/** @type {Event} */ event) => {
    event.preventDefault();
    update({ why: "" });
  };

  dialog.addEventListener("cancel", close);
  dialog.addEventListener("submit", close);
  return () => {
    const death = report.deaths.find(({ id }) => id === state.why);
    if (!death) {
      dialog.close();
      return;
    }

    const { subject } = death;
    const show = (/** @type {string} */ view, /** @type {string} */ label) =>
      link({}, { why: "", subject, view, first: 0, end: report.slices }, label);
    fill(byId("why-title"), `What happened to ${death.name} (${death.pid})`);
    fill(
      byId("why-text"),
      ...accountOf(death),
      report.subjects[subject].pid > 0 &&
        el(
          "p",
          { class: "links" },
          show("overview", "What it mapped and kept"),
          show("memory", "Its memory"),
          show("addresses", "Its address space"),
        ),
    );
    if (dialog.open) return;
    dialog.showModal();
    focusOn("#why button");
  };
}
