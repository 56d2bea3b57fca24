// What the reader has chosen. All of it is kept in the address, so that a link leads to the same
// view, and Back to the one before.
import { EVERYTHING, report, timeOf } from "./data.js";
import { el } from "./dom.js";
import { formatEpoch } from "./format.js";
import { clamp } from "./numbers.js";

/**
 * @typedef {object} State
 * @property {string} view
 * @property {number} subject
 * @property {number} first The time range runs from this slice to before `end`.
 * @property {number} end
 * @property {string} why The id of the process whose death is shown, or "".
 * @property {Record<string, string>} options Each view's own, as "cpu.zoom". "" is the default.
 * @property {string} missing The subject that a link named in vain, or "".
 * @typedef {{element: HTMLElement, draw: () => void, doubts: () => string[]}} View
 */

const SUBJECT_KEY = (report.noun || "subject").toLowerCase();
const STEP_PAUSE = 200; // Browsers limit how often the address may change.

/** @param {number} subject */
function idOf(subject) {
  return report.subjects[subject].id || report.subjects[subject].name;
}

/** @returns {State} */
function readAddress() {
  const given = new URLSearchParams(location.hash.slice(1));
  const id = given.get(SUBJECT_KEY) || "";
  const subject = report.subjects.findIndex((_, i) => i !== EVERYTHING && idOf(i) === id);
  const edge = (/** @type {string} */ key, /** @type {number} */ otherwise) => {
    const slice = (parseFloat(given.get(key) || "") * 1e6 - report.epoch) / report.sliceSpan;
    return Number.isFinite(slice) ? Math.round(slice) : otherwise;
  };

  return {
    view: given.get("view") || "overview",
    subject: Math.max(subject, EVERYTHING),
    missing: subject < 0 ? id : "",
    first: edge("since", 0),
    end: edge("until", report.slices),
    why: given.get("why") || "",
    options: Object.fromEntries([...given].filter(([key]) => key.includes("."))),
  };
}

/** @param {State} chosen */
function addressOf({ view, subject, first, end, why, options }) {
  const entries = Object.entries({
    view,
    [SUBJECT_KEY]: subject === EVERYTHING ? "" : idOf(subject),
    since: first > 0 ? formatEpoch(timeOf(first)) : "",
    until: end < report.slices ? formatEpoch(timeOf(end)) : "",
    why,
    ...options,
  });
  return `#${new URLSearchParams(entries.filter(([, value]) => value))}`;
}

export const state = readAddress();

/** @type {(() => void)[]} */
const listeners = [];
let stepTimer = 0;
let isStepping = false;

/** @param {() => void} listener */
export function onChange(listener) {
  listeners.push(listener);
}

/** @param {Partial<State>} change Its options add to those that there are. */
function changed(change) {
  const next = { ...state, missing: "", ...change };
  next.options = { ...state.options, ...change.options };
  next.first = clamp(next.first, 0, report.slices - 1);
  next.end = clamp(next.end, next.first + 1, report.slices);
  return next;
}

function replaceAddress() {
  clearTimeout(stepTimer);
  stepTimer = 0;
  history.replaceState(null, "", addressOf(state));
}

/**
 * @param {Partial<State>} change
 * @param {boolean} [isStep] One of many, as in typing or dragging. Back undoes them together.
 */
export function update(change, isStep = false) {
  const next = changed(change);
  if (addressOf(next) === addressOf(state) && !state.missing) return;

  if (isStep && isStepping) {
    stepTimer = stepTimer || setTimeout(replaceAddress, STEP_PAUSE);
  } else {
    if (stepTimer) replaceAddress();
    history.pushState(null, "", addressOf(next));
  }
  isStepping = isStep;
  Object.assign(state, next);
  for (const listener of listeners) listener();
}

/** @param {string} key */
export function option(key) {
  return state.options[key] || "";
}

/**
 * A link to the view that @change leads to.
 * @param {Record<string, string>} attributes
 * @param {Partial<State>} change
 * @param {import("./dom.js").Child[]} children
 */
export function link(attributes, change, ...children) {
  const element = el("a", { ...attributes, href: addressOf(changed(change)) }, ...children);
  element.addEventListener("click", (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    update(change);
  });
  return element;
}

export function resetRange() {
  update({ first: 0, end: report.slices });
}

export function isWholeRange() {
  return state.first === 0 && state.end === report.slices;
}

/** Shows what the address says: now, and whenever the reader changes it. */
export function followAddress() {
  const follow = () => {
    clearTimeout(stepTimer);
    stepTimer = 0;
    isStepping = false;
    state.options = {};
    Object.assign(state, changed(readAddress()));
    for (const listener of listeners) listener();
  };

  addEventListener("popstate", follow);
  follow();
}
