// Chooses the subject: a button that opens a list, which narrows as one types.
import { EVERYTHING, cpu, records, report } from "./data.js";
import { button, byId, el, fill, notice, onKeys } from "./dom.js";
import { formatBytes, formatClock, formatCount, formatCpu, formatSpan, plural } from "./format.js";
import { points } from "./memory-data.js";
import { clamp, groupBy } from "./numbers.js";
import { mappedBytes } from "./selection.js";
import { state, update } from "./state.js";

/** @typedef {{index: number, text: string, element: HTMLElement}} PickerOption */

/** @param {import("./data.js").Subject} subject */
function lifeCells({ pid, started, until, parent }) {
  const life = (until === null ? report.span : until) - Number(started);
  return [
    pid > 0 && formatClock(Number(started), 60e6),
    pid > 0 && formatSpan(life) + (until === null ? "+" : ""),
    parent,
  ];
}

/** @returns {PickerOption[]} */
function pickerOptions() {
  const times = report.subjects.map(() => 0);
  const peaks = report.subjects.map(() => 0);
  for (const row of cpu.rows) {
    times[EVERYTHING] += row.weight;
    if (row.subject !== EVERYTHING) times[row.subject] += row.weight;
  }
  for (const point of points)
    peaks[point.subject] = Math.max(peaks[point.subject], mappedBytes(point));

  return report.subjects.map((subject, index) => {
    const cells = [
      ...lifeCells(subject),
      peaks[index] > 0 && formatBytes(peaks[index]),
      times[index] > 0 && formatCpu(times[index]),
    ];
    return {
      index,
      text: `${subject.name} ${subject.detail} ${subject.id || ""}`.toLowerCase(),
      element: el(
        "li",
        { id: `subject-${index}`, role: "option" },
        el("span", {}, subject.name, el("small", {}, subject.detail)),
        ...cells.map((cell) => el("small", {}, cell)),
      ),
    };
  });
}

/**
 * The options for what was typed, and what to say if that is a pid which has none of its own.
 * @param {PickerOption[]} options
 * @param {string} typed
 */
function narrowOptions(options, typed) {
  const pid = Number((/^(?:pid )?(\d+)$/.exec(typed) || [])[1]);
  const own = options.filter(({ index }) => report.subjects[index].pid === pid);
  const isInText = (/** @type {PickerOption} */ { text, index }) =>
    (typed.includes("-") ? text : text.replace(report.subjects[index].id || "", "")).includes(
      typed,
    );
  if (own.length > 0) return { found: own, remark: "" };

  const members = records(report.members, 2, (fields) => fields);
  const groups = members.filter((member) => member[0] === pid).map((member) => member[1]);
  if (groups.length > 0)
    return {
      found: options.filter(({ index }) => groups.includes(index)),
      remark:
        `Pid ${pid} is a minor process, and counts only in this group. ` +
        `mmapctl report --pid ${pid} shows it alone.`,
    };

  const found = options.filter(isInText);
  const unlisted = report.memberCount - members.length;
  const remark =
    !pid || report.filters === null
      ? found.length > 0
        ? ""
        : "Nothing in this report has that name."
      : unlisted > 0
        ? `Pid ${pid} may be among the ${formatCount(unlisted)} minor processes that are not ` +
          `listed. Try mmapctl report --pid ${pid}.`
        : `No process had pid ${pid} within this report's window and filters.`;
  return { found, remark };
}

/**
 * The runs of one program stand together, in the order of their starts.
 * @param {PickerOption[]} options
 */
function programsOf(options) {
  const startOf = (/** @type {PickerOption} */ { index }) =>
    report.subjects[index].pid ? Number(report.subjects[index].started) : report.span;
  const programs = groupBy(
    options,
    ({ index }) => index !== EVERYTHING && report.subjects[index].name,
  );

  return [...programs.values()].map((runs) => runs.sort((a, b) => startOf(a) - startOf(b)));
}

/** @param {PickerOption[]} runs */
function programItems(runs) {
  const { name } = report.subjects[runs[0].index];
  const elements = runs.map(({ element }) => element);
  const singles = runs.filter(({ index }) => report.subjects[index].pid).length;
  if (runs.length === 1) return elements;

  const count = plural(singles, "run") + (singles < runs.length ? ", and minor ones" : "");
  const heading = el("div", { class: "program" }, el("span", {}, name, el("small", {}, count)));
  return [el("li", { role: "group", "aria-label": name }, heading, el("ul", {}, ...elements))];
}

/** Returns the function that draws it. */
export function setUpPicker() {
  const noun = report.noun || "Subject";
  const options = pickerOptions();
  const list = el("ul", { id: "subjects", role: "listbox", "aria-label": noun });
  const field = el("input", {
    type: "text",
    role: "combobox",
    "aria-controls": "subjects",
    "aria-expanded": "true",
    "aria-label": noun,
    placeholder: report.filters === null ? "Type to narrow the list" : "Type a name or a pid",
    spellcheck: "false",
  });
  const titles = [noun, "Started", "Life", "Parent", "Mapped", "CPU"];
  const columns = el("div", { class: "columns" }, ...titles.map((title) => el("small", {}, title)));
  const remarks = el("div", { id: "picker-remark", "aria-live": "polite" });
  const menu = el("div", { class: "menu", hidden: "" }, field, columns, list, remarks);
  menu.classList.toggle("of-hosts", report.filters === null);
  const opener = button(
    { id: "picker-button", "aria-haspopup": "listbox", title: `${noun} (p)` },
    open,
  );
  let shown = options;
  let active = 0;

  /** @param {number} position */
  function activate(position) {
    active = clamp(position, 0, shown.length - 1);
    shown.forEach(({ element }, i) => element.setAttribute("aria-selected", String(i === active)));
    if (shown.length === 0) return;
    shown[active].element.scrollIntoView({ block: "nearest" });
    field.setAttribute("aria-activedescendant", shown[active].element.id);
  }

  function narrow() {
    const { found, remark } = narrowOptions(options, field.value.trim().toLowerCase());
    const programs = programsOf(found);

    shown = programs.flat();
    fill(list, ...programs.flatMap(programItems));
    fill(remarks, remark && notice(remark));
    activate(shown.findIndex(({ index }) => index === state.subject));
  }

  function open() {
    menu.hidden = false;
    field.value = "";
    narrow();
    field.focus();
  }

  /** @param {{index: number} | undefined} option */
  function close(option) {
    opener.focus();
    if (option) update({ subject: option.index });
  }

  for (const option of options) option.element.addEventListener("click", () => close(option));
  list.addEventListener("pointerdown", (event) => event.preventDefault());
  field.addEventListener("input", narrow);
  field.addEventListener("blur", () => {
    menu.hidden = true;
  });
  onKeys(field, {
    ArrowDown: () => activate(active + 1),
    ArrowUp: () => activate(active - 1),
    Enter: () => close(shown[active]),
    Escape: () => close(undefined),
  });
  fill(byId("picker"), opener, menu);

  return () => {
    const { name, detail } = report.subjects[state.subject];
    fill(opener, el("span", {}, name, el("small", {}, detail)));
  };
}
