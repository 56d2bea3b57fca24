// Builds elements. Text only ever becomes a text node or an attribute's value, never markup.
import { clamp } from "./numbers.js";

/** @typedef {Node | string | null | false} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string>} attributes
 * @param {Child[]} children
 */
export function el(tag, attributes, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  fill(element, ...children);
  return element;
}

/**
 * @param {Element} element
 * @param {Child[]} children
 */
export function fill(element, ...children) {
  element.replaceChildren(.../** @type {(Node | string)[]} */ (children.filter(Boolean)));
}

/** @param {string} id */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * @param {Record<string, string>} attributes
 * @param {() => void} action
 * @param {Child[]} children
 */
export function button(attributes, action, ...children) {
  const element = el("button", { type: "button", ...attributes }, ...children);
  element.addEventListener("click", action);
  return element;
}

/**
 * Names and values. A row whose value is missing is left out.
 * @param {[Child, Child][]} rows
 */
export function pairs(rows) {
  return el(
    "dl",
    { class: "pairs" },
    ...rows
      .filter((row) => row[1])
      .flatMap(([name, value]) => [el("dt", {}, name), el("dd", {}, value)]),
  );
}

/** @param {string} name A kind of mapping, or another colour of theme.css. */
export function swatch(name) {
  const element = el("i", { class: "swatch" });
  element.style.background = `var(--${name})`;
  return element;
}

/** @param {string} text The program's name stays as it is. */
export function capitalized(text) {
  return text.startsWith("mmap") ? text : text[0].toUpperCase() + text.slice(1);
}

/** @param {string} text */
export function notice(text) {
  return el("p", { class: "notice" }, capitalized(text));
}

/** @param {string} selector */
export function focusOn(selector) {
  const element = document.querySelector(selector);
  if (element instanceof HTMLElement) element.focus({ preventScroll: true });
}

export function focusGraph() {
  focusOn("main .flame, main canvas, main a, main .scroller");
}

/**
 * Calls the action of the key that is pressed in @element, in place of the browser's.
 * @param {HTMLElement} element
 * @param {Record<string, (event: KeyboardEvent) => void>} actions
 */
export function onKeys(element, actions) {
  element.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || !actions[event.key]) return;
    event.preventDefault();
    event.stopPropagation();
    actions[event.key](event);
  });
}

/**
 * @param {{clientX: number, clientY: number}} at
 * @param {Child[]} children
 */
export function showTooltip(at, ...children) {
  const tooltip = byId("tooltip");
  const margin = 14;
  fill(tooltip, ...children);
  tooltip.hidden = false;
  const { width, height } = tooltip.getBoundingClientRect();
  const fitsRight = at.clientX + width + 2 * margin < innerWidth;
  const left = fitsRight ? at.clientX + margin : at.clientX - width - margin;
  tooltip.style.left = `${Math.max(left, 0)}px`;
  tooltip.style.top = `${clamp(at.clientY + margin, 0, innerHeight - height - margin)}px`;
}

export function hideTooltip() {
  byId("tooltip").hidden = true;
}

export function isPrinting() {
  return document.documentElement.classList.contains("printing");
}
