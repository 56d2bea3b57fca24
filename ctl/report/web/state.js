// What the reader has chosen. It is kept in the address, so that a link leads to the same view.
import { EVERYTHING, report } from "./data.js";
import { clamp } from "./dom.js";

/**
 * @typedef {{view: string, subject: number, first: number, end: number, search: string}} State
 *   The time range runs from the slice `first` to before `end`.
 * @typedef {{element: HTMLElement, draw: () => void}} View
 */

/** @type {State} */
export const state = {
  view: "overview",
  subject: EVERYTHING,
  first: 0,
  end: report.slices,
  search: "",
};

/** @type {(() => void)[]} */
const listeners = [];

/** @param {() => void} listener */
export function onChange(listener) {
  listeners.push(listener);
}

/** @param {Partial<State>} change */
export function update(change) {
  Object.assign(state, change);
  state.subject = clamp(state.subject, 0, report.subjects.length - 1);
  state.first = clamp(state.first, 0, report.slices - 1);
  state.end = clamp(state.end, state.first + 1, report.slices);
  for (const listener of listeners) listener();
}

export function resetRange() {
  update({ first: 0, end: report.slices });
}

export function isWholeRange() {
  return state.first === 0 && state.end === report.slices;
}

export function keepInAddress() {
  const given = new URLSearchParams(location.hash.slice(1));
  const number = (/** @type {string} */ key) => parseInt(given.get(key) || "", 10) || 0;
  let timer = 0;

  update({
    view: given.get("view") || state.view,
    subject: number("subject"),
    first: number("first"),
    end: number("end") || report.slices,
    search: given.get("search") || "",
  });
  // Browsers limit how often the address may change.
  onChange(() => {
    const entries = Object.entries(state).map(([key, value]) => [key, String(value)]);
    clearTimeout(timer);
    timer = setTimeout(
      () => history.replaceState(null, "", `#${new URLSearchParams(entries)}`),
      200,
    );
  });
}
