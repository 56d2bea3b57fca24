// Puts the page together: heading, tabs, theme and the keys that work everywhere.
import { addressView } from "./addresses.js";
import { boxes, mapped, points, report } from "./data.js";
import { button, byId, el, fill, hideTooltip, onKeys } from "./dom.js";
import { formatDate, formatSpan, formatZone } from "./format.js";
import { memoryView } from "./memory.js";
import { overviewView } from "./overview.js";
import { setUpPicker } from "./picker.js";
import { cpuView, mappedView } from "./profiles.js";
import { keepInAddress, onChange, resetRange, state, update } from "./state.js";
import { setUpTimeline } from "./timeline.js";

function newSearchField() {
  const field = el("input", {
    type: "search",
    placeholder: "Search  /",
    "aria-label": "Search",
    spellcheck: "false",
  });

  field.addEventListener("input", () => update({ search: field.value }));
  onChange(() => {
    field.value = state.search;
  });
  onKeys(field, {
    Enter: focusGraph,
    Escape: () => {
      update({ search: "" });
      focusGraph();
    },
  });
  return field;
}

/** @param {string} selector */
function focusOn(selector) {
  const element = document.querySelector(selector);
  if (element instanceof HTMLElement) element.focus({ preventScroll: true });
}

function focusGraph() {
  focusOn("main .flame, main canvas, main .ranked");
}

function setUpViews() {
  const tabs = [
    { id: "overview", label: "Overview", view: overviewView() },
    { id: "memory", label: "Memory", view: points.length > 0 && memoryView() },
    {
      id: "addresses",
      label: "Address space",
      view: boxes.length > 0 && addressView(newSearchField()),
    },
    { id: "cpu", label: "CPU", view: cpuView(newSearchField()) },
    {
      id: "mapped",
      label: "Mapped bytes",
      view: mapped.rows.length > 0 && mappedView(newSearchField()),
    },
  ].flatMap(({ id, label, view }) =>
    view
      ? [
          {
            id,
            view,
            tab: button({ id: `tab-${id}`, role: "tab" }, () => update({ view: id }), label),
          },
        ]
      : [],
  );
  const current = () => tabs.find(({ id }) => id === state.view) || tabs[0];
  const step = (/** @type {number} */ by) => {
    update({ view: tabs[(tabs.indexOf(current()) + by + tabs.length) % tabs.length].id });
    current().tab.focus();
  };

  fill(byId("tabs"), ...tabs.map(({ tab }) => tab));
  onKeys(byId("tabs"), { ArrowLeft: () => step(-1), ArrowRight: () => step(1) });
  return {
    ids: tabs.map(({ id }) => id),
    draw() {
      const { tab: chosen, view } = current();
      for (const { tab } of tabs) {
        tab.setAttribute("aria-selected", String(tab === chosen));
        tab.tabIndex = tab === chosen ? 0 : -1;
      }
      byId("view").setAttribute("aria-labelledby", chosen.id);
      if (!view.element.isConnected) fill(byId("view"), view.element);
      view.draw();
    },
  };
}

/** @param {Record<string, () => void>} actions */
function setUpShortcuts(actions) {
  document.addEventListener("keydown", (event) => {
    const isTyping = event.target instanceof HTMLInputElement;
    if (isTyping || event.ctrlKey || event.metaKey || !actions[event.key]) return;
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
    ),
  );
}

function showReport() {
  const views = setUpViews();
  const drawers = [hideTooltip, setUpPicker(), setUpTimeline(), views.draw];
  const redraw = () => drawers.forEach((draw) => draw());
  const help = /** @type {HTMLDialogElement} */ (byId("help"));

  fill(byId("subtitle"), `${formatDate(0)} ${formatZone()} · ${formatSpan(report.span)}`);
  setUpTheme(redraw);
  onChange(redraw);
  keepInAddress();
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
