// Chooses the subject: a button that opens a list, which narrows as one types.
import { cpu, points, report } from "./data.js";
import { button, byId, clamp, el, fill, onKeys } from "./dom.js";
import { formatBytes } from "./format.js";
import { formatWeight } from "./profiles.js";
import { totalBytes } from "./selection.js";
import { state, update } from "./state.js";

function pickerOptions() {
  const times = report.subjects.map(() => 0);
  const peaks = report.subjects.map(() => 0);
  for (const row of cpu.rows) {
    times[0] += row.weight;
    if (row.subject > 0) times[row.subject] += row.weight;
  }
  for (const point of points)
    peaks[point.subject] = Math.max(peaks[point.subject], totalBytes(point));

  return report.subjects.map(({ name, detail }, index) => ({
    index,
    text: `${name} ${detail}`.toLowerCase(),
    element: el(
      "li",
      { id: `subject-${index}`, role: "option" },
      el("span", {}, name, el("small", {}, detail)),
      el("small", {}, peaks[index] > 0 && formatBytes(peaks[index])),
      el("small", {}, times[index] > 0 && formatWeight(cpu, times[index])),
    ),
  }));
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
    placeholder: "Type to narrow the list",
    spellcheck: "false",
  });
  const menu = el("div", { class: "menu", hidden: "" }, field, list);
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
    shown = options.filter(({ text }) => text.includes(field.value.trim().toLowerCase()));
    fill(list, ...shown.map(({ element }) => element));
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
