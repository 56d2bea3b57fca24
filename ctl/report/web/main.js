// Puts the page together: heading, tabs, theme and the keys that work everywhere.
import { addressView } from "./addresses.js";
import { doubtSentences } from "./certainty.js";
import { cpuView } from "./cpu.js";
import { report } from "./data.js";
import { accountOf, setUpWhy } from "./deaths.js";
import {
  button,
  byId,
  el,
  fill,
  focusGraph,
  focusOn,
  hideTooltip,
  isPrinting,
  onKeys,
} from "./dom.js";
import { formatDate, formatSpan, formatZone } from "./format.js";
import { bytesView } from "./mapped.js";
import { boxes, holdings, points } from "./memory-data.js";
import { memoryView } from "./memory.js";
import { overviewView } from "./overview.js";
import { setUpPicker } from "./picker.js";
import { chosenDeaths } from "./selection.js";
import { followAddress, onChange, resetRange, state, update } from "./state.js";
import { setUpTimeline } from "./timeline.js";

const ACCOUNTS_PRINTED = 5;

/** @param {string[]} doubts */
function showDoubts(doubts) {
  byId("doubts").hidden = doubts.length === 0 && !state.missing;
  fill(
    byId("doubts"),
    state.missing && `The link names ${state.missing}, which this report does not show singly. `,
    doubts.length > 0 && el("b", {}, "Uncertain. "),
    doubtSentences(doubts),
  );
}

/** @param {import("./state.js").View[]} views On paper, they follow one another. */
function drawAllViews(views) {
  const accounts = chosenDeaths()
    .slice(0, ACCOUNTS_PRINTED)
    .map((death) => el("section", { class: "card" }, ...accountOf(death)));

  fill(byId("view"), ...views.map(({ element }) => element), ...accounts);
  for (const view of views) view.draw();
  showDoubts(views.flatMap((view) => view.doubts()));
}

function setUpViews() {
  const tabs = [
    { id: "overview", label: "Overview", view: overviewView() },
    { id: "memory", label: "Memory", view: points.length > 0 && memoryView() },
    { id: "addresses", label: "Address space", view: boxes.length > 0 && addressView() },
    { id: "cpu", label: "CPU", view: cpuView() },
    { id: "mapped", label: "Mapped bytes", view: holdings.length > 0 && bytesView("mapped") },
  ].flatMap(({ id, label, view }) => {
    const tab = button({ id: `tab-${id}`, role: "tab" }, () => update({ view: id }), label);
    return view ? [{ id, view, tab }] : [];
  });
  const current = () => tabs.find(({ id }) => id === state.view) || tabs[0];
  const step = (/** @type {number} */ by) => {
    update({ view: tabs[(tabs.indexOf(current()) + by + tabs.length) % tabs.length].id });
    current().tab.focus();
  };

  function drawCurrent() {
    const { tab: chosen, view } = current();
    const main = byId("view");

    for (const { tab } of tabs) {
      tab.setAttribute("aria-selected", String(tab === chosen));
      tab.tabIndex = tab === chosen ? 0 : -1;
    }
    main.setAttribute("aria-labelledby", chosen.id);
    if (main.firstChild !== view.element || main.children.length > 1) {
      fill(main, view.element);
      main.scrollTop = 0;
    }
    // Doubts take room from the view, which needs its size in order to draw.
    const height = main.clientHeight;
    view.draw();
    showDoubts(view.doubts());
    if (main.clientHeight !== height) view.draw();
  }

  fill(byId("tabs"), ...tabs.map(({ tab }) => tab));
  onKeys(byId("tabs"), { ArrowLeft: () => step(-1), ArrowRight: () => step(1) });
  return {
    ids: tabs.map(({ id }) => id),
    draw: () => (isPrinting() ? drawAllViews(tabs.map(({ view }) => view)) : drawCurrent()),
  };
}

/** @param {Record<string, () => void>} actions */
function setUpShortcuts(actions) {
  document.addEventListener("keydown", (event) => {
    const isBusy =
      event.target instanceof HTMLInputElement || document.querySelector("dialog[open]");
    if (isBusy || event.altKey || event.ctrlKey || event.metaKey || !actions[event.key]) return;
    event.preventDefault();
    actions[event.key]();
  });
}

/** @param {() => void} redraw Canvases have to follow. */
function setUpTheme(redraw) {
  const { classList } = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)");
  const set = (/** @type {boolean} */ isDark) => {
    classList.toggle("dark", isDark);
    redraw();
  };

  classList.toggle("dark", system.matches);
  system.addEventListener("change", () => set(system.matches));
  byId("theme").addEventListener("click", () => set(!classList.contains("dark")));
}

function showEmpty() {
  document.body.classList.add("empty");
  setUpTheme(() => {});
  fill(
    byId("view"),
    el(
      "section",
      { class: "card" },
      el("h2", {}, "Nothing to show"),
      el("p", {}, report.empty || "This report is empty."),
      report.doubt && el("p", {}, el("b", {}, "Uncertain. "), doubtSentences([report.doubt])),
    ),
  );
}

function showReport() {
  const views = setUpViews();
  const drawers = [hideTooltip, setUpPicker(), setUpTimeline(), views.draw, setUpWhy()];
  const redraw = () => {
    const focused = document.activeElement;
    for (const draw of drawers) draw();
    // What had the focus may have gone with the view that it led away from.
    if (focused !== document.body && document.activeElement === document.body) focusGraph();
  };
  const setPrinting = (/** @type {boolean} */ isOn) => {
    document.documentElement.classList.toggle("printing", isOn);
    redraw();
  };
  const help = /** @type {HTMLDialogElement} */ (byId("help"));

  fill(byId("subtitle"), `${formatDate(0)} ${formatZone()} · ${formatSpan(report.span)}`);
  setUpTheme(redraw);
  onChange(redraw);
  followAddress();
  addEventListener("beforeprint", () => setPrinting(true));
  addEventListener("afterprint", () => setPrinting(false));
  addEventListener("resize", redraw);
  byId("help-button").addEventListener("click", () => help.showModal());
  setUpShortcuts({
    ...Object.fromEntries(
      views.ids.map((view, i) => [
        i + 1,
        () => {
          update({ view });
          focusGraph();
        },
      ]),
    ),
    0: resetRange,
    p: () => byId("picker-button").click(),
    t: () => byId("theme").click(),
    "[": () => focusOn("#range-first"),
    "]": () => focusOn("#range-end"),
    "/": () => focusOn("main input"),
    "?": () => byId("help-button").click(),
  });
}

fill(byId("title"), report.title);
document.title = ["mmapd", report.title].filter(Boolean).join(" · ");
if (report.empty || report.subjects.length === 0) showEmpty();
else showReport();
