// An address space as a picture: addresses upwards, time to the right, and a box for each mapping.
import { PAGE_SIZE, boxes, report } from "./data.js";
import { button, clamp, el, fill, notice, onKeys, pairs, swatch } from "./dom.js";
import { foldAddresses } from "./folding.js";
import { baseName, formatAddress, formatBytes, formatClock, formatSpan, plural } from "./format.js";
import { Plot, themed } from "./plot.js";
import { isChosen, isInRange } from "./selection.js";
import { state } from "./state.js";

/** @typedef {import("./data.js").Box} Box */

const ZOOM_MAX = 4096;
const LABEL_HEIGHT = 13;
const POINTER_REACH = 3;

/** @param {Box} box */
function untilOf(box) {
  return box.until === null ? report.span : box.until;
}

/** @param {Box} box */
function describeMerged(box) {
  return [
    el("h3", {}, plural(box.merged, "small or brief mapping")),
    pairs([
      ["From", el("code", {}, formatAddress(box.start))],
      ["To", el("code", {}, formatAddress(box.end))],
      ["Since", formatClock(box.since, 0)],
      ["Until", formatClock(untilOf(box), 0)],
    ]),
    notice(
      "They are aggregated. A report on one process and less time (--pid, --since, --until) " +
        "shows them singly.",
    ),
  ];
}

/** @param {Box} box */
function describeBox(box) {
  if (box.merged) return describeMerged(box);

  const [file, ...stack] = box.origin;
  const kind = report.kinds[box.kind];
  const lasts = box.until === null;

  return [
    el("h3", {}, file.name),
    pairs([
      ["Kind", el("span", {}, swatch(kind), kind)],
      ["Protection", el("code", {}, box.perms)],
      ["Size", formatBytes((box.end - box.start) * PAGE_SIZE)],
      ["Start", el("code", {}, formatAddress(box.start))],
      ["End", el("code", {}, formatAddress(box.end))],
      [box.found ? "Like this since" : "Mapped", formatClock(box.since, 0)],
      ["Until", lasts ? "still mapped" : formatClock(untilOf(box), 0)],
      ["Life", (lasts ? "over " : "") + formatSpan(untilOf(box) - box.since)],
    ]),
    el("h4", {}, "Mapped by"),
    stack.length > 0
      ? el(
          "ol",
          { class: "stack" },
          ...stack.map(({ name, object }) =>
            el("li", {}, el("code", {}, name), el("small", {}, object)),
          ),
        )
      : notice(report.noMapStacks || "No stack was recorded for this mapping."),
  ];
}

class Picture {
  /** @param {HTMLElement} details */
  constructor(details) {
    this.plot = new Plot("The address space over time. Arrow keys go through its mappings.", 112);
    this.details = details;
    /** @type {Box[]} By address, then time. */
    this.list = [];
    this.folding = foldAddresses([]);
    /** @type {Box | undefined} */
    this.pinned = undefined;
    this.zoom = 1;
    this.offset = 0; // The position at the bottom edge.
    this.outline = el("div", { class: "outline", hidden: "" });
    this.plot.element.append(this.outline);
    this.listen();
  }

  /** @param {Box[]} list */
  show(list) {
    this.list = list.sort((a, b) => a.start - b.start || a.since - b.since);
    this.folding = foldAddresses(list);
    this.pinned = list.find((box) => box === this.pinned);
    this.draw();
  }

  /** @param {number} position */
  yOf(position) {
    const { top, bottom } = this.plot;
    return bottom - (position - this.offset) * this.zoom * (bottom - top);
  }

  /** @param {number} page */
  positionOf(page) {
    return Number(this.folding.positions.get(page));
  }

  /** @param {Box} box */
  rectangleOf(box) {
    const x = Math.min(this.plot.xOfTime(box.since), this.plot.right - 1);
    const y = Math.max(this.yOf(this.positionOf(box.end)), this.plot.top);
    const bottom = Math.min(this.yOf(this.positionOf(box.start)), this.plot.bottom);
    return { x, y, width: Math.max(this.plot.xOfTime(untilOf(box)) - x, 1), height: bottom - y };
  }

  draw() {
    const context = this.plot.begin(state.first, state.end);
    const colors = report.kinds.map(themed);
    const ink = themed("on-kind");
    const search = state.search.toLowerCase();

    this.plot.drawTimeAxis();
    context.textAlign = "left";
    context.fillStyle = themed("merged");
    for (const box of this.list.filter(({ merged }) => merged)) {
      const { x, y, width, height } = this.rectangleOf(box);
      if (height > 0) context.fillRect(x, y, width, height);
    }
    for (const box of this.list) {
      const { x, y, width, height } = this.rectangleOf(box);
      if (height <= 0 || box.merged) continue;
      const isFound = !search || box.origin.some(({ name }) => name.toLowerCase().includes(search));
      context.globalAlpha = !isFound ? 0.1 : box.perms.startsWith("---") ? 0.3 : 1;
      context.fillStyle = colors[box.kind];
      context.fillRect(x, y, width, height > 3 ? height - 1 : Math.max(height, 0.6));
      if (height < LABEL_HEIGHT || width < 80 || !isFound) continue;
      const label = `${baseName(box.origin[0].name)}  ${box.perms}`;
      context.fillStyle = context.globalAlpha < 1 ? themed("text") : ink;
      context.globalAlpha = 1;
      if (context.measureText(label).width < width - 12)
        context.fillText(label, x + 6, y + height / 2);
    }
    context.globalAlpha = 1;
    this.drawFolds();
    this.drawAddresses();
    this.plot.drawGaps(false);
    this.point(this.pinned);
  }

  drawFolds() {
    const { context, left, right, top, bottom } = this.plot;

    for (const fold of this.folding.folds) {
      const y = Math.round(this.yOf((fold.from + fold.to) / 2)) + 0.5;
      const text = `${formatBytes((fold.end - fold.start) * PAGE_SIZE)} empty`;
      const [middle, half] = [(left + right) / 2, context.measureText(text).width / 2 + 8];
      if (y < top || y > bottom) continue;
      context.strokeStyle = themed("faint");
      context.setLineDash([2, 4]);
      context.stroke(new Path2D(`M${left} ${y}H${middle - half}M${middle + half} ${y}H${right}`));
      context.setLineDash([]);
      context.font = `9px ${themed("sans")}`;
      this.plot.label(text, middle, y, "center");
    }
  }

  drawAddresses() {
    let last = Infinity;

    this.plot.context.font = `10.5px ${themed("mono")}`;
    for (const [page, position] of this.folding.positions) {
      const y = this.yOf(position);
      if (y > last - 30 || y < this.plot.top - 1 || y > this.plot.bottom + 1) continue;
      this.plot.label(formatAddress(page), this.plot.left - 9, y, "right");
      this.plot.context.fillRect(this.plot.left - 5, Math.round(y), 4, 1);
      last = y;
    }
  }

  /** @param {Box | undefined} box */
  point(box) {
    const rectangle = box && this.rectangleOf(box);

    this.outline.hidden = !rectangle || rectangle.height <= 0;
    if (!box || !rectangle) {
      fill(
        this.details,
        notice(
          "Point at a mapping to see its file, protection, life and stack. " +
            "Click to keep it here; drag sideways to choose a time range.",
        ),
      );
      return;
    }
    const { x, y, width, height } = rectangle;
    Object.assign(this.outline.style, {
      left: `${x}px`,
      top: `${y}px`,
      width: `${width}px`,
      height: `${height}px`,
    });
    fill(this.details, ...describeBox(box));
  }

  /** @param {MouseEvent} event */
  boxAt({ offsetX, offsetY }) {
    let [nearest, least] = [/** @type {Box | undefined} */ (undefined), POINTER_REACH];

    for (const box of this.list) {
      const { x, y, width, height } = this.rectangleOf(box);
      const distance = Math.max(
        x - offsetX,
        offsetX - x - width,
        y - offsetY,
        offsetY - y - height,
        0,
      );
      const rank = box.merged ? distance + POINTER_REACH - 0.5 : distance;
      if (height > 0 && rank < least) [nearest, least] = [box, rank];
    }
    return nearest;
  }

  /**
   * @param {number} factor
   * @param {number} [height] The part of the picture's height that stays where it is.
   */
  zoomBy(factor, height) {
    const pinned = this.pinned && (this.positionOf(this.pinned.start) - this.offset) * this.zoom;
    const fixed = height === undefined ? clamp(pinned === undefined ? 0.5 : pinned, 0, 1) : height;
    const position = this.offset + fixed / this.zoom;

    this.zoom = clamp(this.zoom * factor, 1, ZOOM_MAX);
    this.scrollTo(position - fixed / this.zoom);
  }

  /** @param {number} offset */
  scrollTo(offset) {
    this.offset = clamp(offset, 0, 1 - 1 / this.zoom);
    this.draw();
  }

  /**
   * Pins the nearest box in a direction that @fits.
   * @param {1 | -1} direction
   * @param {(box: Box, from: Box) => boolean} fits
   */
  go(direction, fits) {
    const from = this.pinned;
    const order = direction > 0 ? this.list : [...this.list].reverse();
    const next = from
      ? order.slice(order.indexOf(from) + 1).find((box) => fits(box, from))
      : order[0];
    if (!next) return;

    const position = this.positionOf(next.start);
    const isInSight = position >= this.offset && position < this.offset + 1 / this.zoom;
    this.pinned = next;
    this.scrollTo(isInSight ? this.offset : position - 0.5 / this.zoom);
  }

  listen() {
    const { canvas } = this.plot;
    const atOnce = (/** @type {Box} */ box, /** @type {Box} */ from) =>
      box.since <= untilOf(from) && untilOf(box) >= from.since;

    canvas.tabIndex = 0;
    canvas.addEventListener("pointermove", (event) => this.point(this.boxAt(event) || this.pinned));
    canvas.addEventListener("pointerleave", () => this.point(this.pinned));
    canvas.addEventListener("click", (event) => {
      this.pinned = this.boxAt(event);
      this.point(this.pinned);
    });
    canvas.addEventListener(
      "wheel",
      (event) => {
        const height = this.plot.bottom - this.plot.top;
        if (event.ctrlKey)
          this.zoomBy(2 ** (-event.deltaY / 120), (this.plot.bottom - event.offsetY) / height);
        else if (this.zoom > 1) this.scrollTo(this.offset - event.deltaY / height / this.zoom);
        else return;
        event.preventDefault();
      },
      { passive: false },
    );
    onKeys(canvas, {
      ArrowUp: () => this.go(1, atOnce),
      ArrowDown: () => this.go(-1, atOnce),
      ArrowRight: () => this.go(1, () => true),
      ArrowLeft: () => this.go(-1, () => true),
      "+": () => this.zoomBy(2),
      "=": () => this.zoomBy(2),
      "-": () => this.zoomBy(0.5),
      Escape: () => this.zoomBy(0),
    });
  }
}

/**
 * @param {HTMLElement} searchField
 * @returns {import("./state.js").View}
 */
export function addressView(searchField) {
  const details = el("aside", { id: "mapping", class: "card", "aria-live": "polite" });
  const picture = new Picture(details);
  const heading = el("h2", {});
  const caption = el("p", { class: "caption" });
  const zoom = el(
    "div",
    { class: "segments", role: "group" },
    button({ "aria-label": "Zoom out" }, () => picture.zoomBy(0.5), "−"),
    button({ "aria-label": "Zoom in" }, () => picture.zoomBy(2), "+"),
  );
  const legend = report.kinds.map((kind) => el("span", { class: "key" }, swatch(kind), kind));

  return {
    element: el(
      "div",
      { class: "addresses" },
      el(
        "section",
        { class: "card" },
        el("div", { class: "toolbar" }, heading, ...legend, zoom, searchField),
        picture.plot.element,
        caption,
      ),
      details,
    ),
    draw() {
      // A picture is of one process. They come in the order of their importance.
      const candidates = boxes.filter((box) => isChosen(box) && isInRange(box));
      const index = candidates.reduce((least, box) => Math.min(least, box.subject), Infinity);
      const subject = report.subjects[index];
      const list = candidates.filter((box) => box.subject === index);
      const merged = list.reduce((sum, box) => sum + box.merged, 0);

      fill(
        heading,
        subject ? subject.name : "Address space",
        subject && el("small", {}, subject.detail),
      );
      fill(
        caption,
        !subject && "No single process that is chosen has a mapping in this range. ",
        merged > 0 &&
          `Aggregated: the grey stands for ${plural(merged, "small or brief mapping")}. `,
        subject &&
          index !== state.subject &&
          report.subjects.length > 2 &&
          "Choose another process at the top. ",
        "Empty stretches are folded, heights are not to scale, and pale means no access.",
      );
      picture.show(list);
    },
  };
}
