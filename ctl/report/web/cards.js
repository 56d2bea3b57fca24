// The parts that the cards of the Overview are made of.
import { el } from "./dom.js";
import { shortened } from "./format.js";

/** @typedef {import("./dom.js").Child} Child */

export const TOP_ROWS = 6;

/**
 * @param {string} id
 * @param {Child[]} heading
 * @param {Child[]} body
 */
export function titledCard(id, heading, ...body) {
  return el(
    "section",
    { id, class: "card" },
    el("div", { class: "toolbar" }, el("h2", {}, ...heading)),
    ...body,
  );
}

/**
 * A figure as it is read, and exactly.
 * @param {number} value
 * @param {string} text
 */
export function figure(value, text) {
  return el("data", { value: String(value) }, text);
}

/**
 * Makes a link into a row with a bar behind it.
 * @param {HTMLElement} row
 * @param {{name: string, detail: string, value: Child, extra: Child, part: number}} cells
 */
export function rankedRow(row, { name, detail, value, extra, part }) {
  row.className = "ranked";
  row.title = `${shortened(name)}\n${shortened(detail)}`;
  row.style.setProperty("--part", `${100 * part}%`);
  row.append(
    el("code", {}, name),
    el("b", {}, value),
    el("small", {}, detail),
    el("small", {}, extra),
  );
  return row;
}

/**
 * @param {string[]} titles
 * @param {Child[][]} rows
 */
export function table(titles, rows) {
  return el(
    "div",
    { class: "scroller", tabindex: "0" },
    el(
      "table",
      {},
      el("thead", {}, el("tr", {}, ...titles.map((title) => el("th", {}, title)))),
      el("tbody", {}, ...rows.map((row) => el("tr", {}, ...row.map((cell) => el("td", {}, cell))))),
    ),
  );
}
