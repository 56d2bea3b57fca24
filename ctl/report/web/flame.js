// A flame graph: callers above, callees below, each as wide as its weight.
import { el, fill, hideTooltip, isPrinting, onKeys, showTooltip } from "./dom.js";
import { baseName } from "./format.js";
import { option, update } from "./state.js";

/**
 * @typedef {import("./frames.js").Frame} Frame
 * @typedef {object} FlameStyle
 * @property {(frame: Frame) => number} weigh
 * @property {(frame: Frame) => string} color
 * @property {(frame: Frame) => import("./dom.js").Child[]} describe
 */

const ROW_HEIGHT = 21;
const ROWS_A_PAGE = 45; // Bars without a name are not worth further sheets of paper.
const PIXELS_MIN = 1.5;
const PIXELS_FOR_TEXT = 24;

/** @param {Frame} frame Of a mapped file's path, the end tells most. */
function labelOf({ func: { name, object } }) {
  return !object && name.startsWith("/") && !name.startsWith("/dev/") ? baseName(name) : name;
}

export class Flame {
  /**
   * @param {string} name That of its options.
   * @param {string} label
   */
  constructor(name, label) {
    this.name = name;
    this.search = "";
    this.element = el("div", { class: "flame", role: "tree", tabindex: "0", "aria-label": label });
    /** @type {Frame[]} */
    this.frames = [];
    /** @type {FlameStyle} */
    this.style = { weigh: () => 0, color: () => "", describe: () => [] };
    // By id, which stays the same when the range or the subject changes.
    this.zoomed = 0;
    this.chosen = 0;
    this.listen();
  }

  /**
   * @param {Frame[]} frames
   * @param {FlameStyle} style
   */
  show(frames, style) {
    Object.assign(this, { frames, style });
    const wanted = frames[Number(option(`${this.name}.zoom`))];
    const zoomed = wanted && style.weigh(wanted) ? wanted.id : 0;

    if (zoomed !== this.zoomed || !style.weigh(frames[this.chosen])) this.chosen = zoomed;
    this.zoomed = zoomed;
    this.search = option(`${this.name}.search`).toLowerCase();
    this.draw();
  }

  /** @param {Frame} frame */
  isFound({ id, func }) {
    return id !== 0 && func.name.toLowerCase().includes(this.search);
  }

  /** The weight of the stacks that have a function which the search finds. */
  foundWeight(frame = this.frames[0]) {
    /** @type {number} */
    let sum = this.isFound(frame) ? this.style.weigh(frame) : 0;
    if (sum === 0) for (const child of frame.children) sum += this.foundWeight(child);
    return sum;
  }

  /** @param {Frame} frame Gives the heaviest first. */
  childrenOf(frame) {
    const { weigh } = this.style;
    return frame.children.filter(weigh).sort((a, b) => weigh(b) - weigh(a) || a.id - b.id);
  }

  draw() {
    const { weigh, color } = this.style;
    const top = this.frames[this.zoomed];
    const pixels = this.element.clientWidth;
    const graph = el("div", { class: "frames" });
    let rows = 0;

    /** @type {(frame: Frame, depth: number, left: number, width: number) => HTMLElement} */
    const place = (frame, depth, left, width) => {
      const bar = el(
        "div",
        { id: `${this.name}-frame-${frame.id}`, role: "treeitem", "aria-level": String(depth + 1) },
        (width * pixels >= PIXELS_FOR_TEXT || frame.id === this.chosen) && labelOf(frame),
      );
      Object.assign(bar.style, {
        top: `${depth * ROW_HEIGHT}px`,
        left: `${100 * left}%`,
        width: `${100 * width}%`,
      });
      bar.style.setProperty("--color", color(frame));
      bar.classList.toggle("inlined", frame.func.inlined);
      if (this.search) bar.classList.add(this.isFound(frame) ? "found" : "faded");
      rows = Math.max(rows, depth + 1);
      return graph.appendChild(bar);
    };
    /** @type {(frame: Frame, depth: number, left: number) => void} */
    const placeTree = (frame, depth, left) => {
      place(frame, depth, left, weigh(frame) / weigh(top));
      let at = left;
      for (const child of this.childrenOf(frame)) {
        const width = weigh(child) / weigh(top);
        const isOffPage = isPrinting() && depth > ROWS_A_PAGE;
        if (width * pixels < (isOffPage ? PIXELS_FOR_TEXT : PIXELS_MIN)) break;
        placeTree(child, depth + 1, at);
        at += width;
      }
    };

    const callers = [];
    for (let frame = top.parent; frame; frame = frame.parent) callers.unshift(frame);
    callers.forEach((frame, depth) => place(frame, depth, 0, 1).classList.add("caller"));
    if (weigh(top)) placeTree(top, callers.length, 0);
    graph.style.height = `${rows * ROW_HEIGHT}px`;
    fill(this.element, graph);
    this.choose(this.frames[this.chosen]);
  }

  /**
   * Returns the bar of @frame, unless that is too narrow to have one and the choice stays.
   * @param {Frame | null | undefined} frame
   */
  choose(frame) {
    const bar = frame && this.element.querySelector(`#${this.name}-frame-${frame.id}`);
    if (!frame || !bar) return null;

    for (const old of this.element.querySelectorAll("[aria-selected]"))
      old.removeAttribute("aria-selected");
    this.chosen = frame.id;
    bar.setAttribute("aria-selected", "true");
    this.element.setAttribute("aria-activedescendant", bar.id);
    return bar;
  }

  /** @param {Frame | null | undefined} frame */
  goTo(frame) {
    const bar = this.choose(frame);
    if (!frame || !bar) return;

    bar.scrollIntoView({ block: "nearest" });
    const { left, bottom } = bar.getBoundingClientRect();
    showTooltip({ clientX: left, clientY: bottom }, ...this.style.describe(frame));
  }

  /** @param {number} id */
  zoomTo(id) {
    update({ options: { [`${this.name}.zoom`]: id ? String(id) : "" } });
  }

  /** @param {MouseEvent} event */
  frameAt({ target }) {
    const match = /-frame-(\d+)$/.exec(/** @type {Element} */ (target).id);
    return match && this.frames[Number(match[1])];
  }

  listen() {
    const sibling = (/** @type {number} */ step) => {
      const frame = this.frames[this.chosen];
      const all = frame.parent ? this.childrenOf(frame.parent) : [];
      this.goTo(all[all.indexOf(frame) + step]);
    };

    this.element.addEventListener("pointermove", (event) => {
      const frame = this.frameAt(event);
      if (frame) showTooltip(event, ...this.style.describe(frame));
      else hideTooltip();
    });
    this.element.addEventListener("click", (event) => {
      const frame = this.frameAt(event);
      if (frame) this.zoomTo(frame.id);
    });
    this.element.addEventListener("pointerleave", hideTooltip);
    this.element.addEventListener("blur", hideTooltip);
    onKeys(this.element, {
      ArrowUp: () => this.goTo(this.frames[this.chosen].parent),
      ArrowDown: () => this.goTo(this.childrenOf(this.frames[this.chosen])[0]),
      ArrowLeft: () => sibling(-1),
      ArrowRight: () => sibling(1),
      Enter: () => this.zoomTo(this.chosen),
      Escape: () => this.zoomTo(0),
    });
  }
}
