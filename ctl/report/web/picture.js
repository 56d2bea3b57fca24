// An address space as a picture: addresses upwards, time to the right, and a box for each mapping.
// Its zoom and the mapping that is pinned are options, and so part of a link.
import { PAGE_SIZE, report } from "./data.js";
import { el, fill, notice, onKeys } from "./dom.js";
import { foldAddresses } from "./folding.js";
import { baseName, formatAddress, formatBytes } from "./format.js";
import { describeBox } from "./mapping-details.js";
import { untilOf } from "./memory-data.js";
import { clamp } from "./numbers.js";
import { Plot, themed } from "./plot.js";
import { option, state, update } from "./state.js";

/** @typedef {import("./memory-data.js").Box} Box */

const ZOOM_MAX = 1 << 20;
const LABEL_HEIGHT = 13;
const LABEL_SPACING = 30;
const POINTER_REACH = 3;
const MATCH_SIZE_MIN = 4;

/** @param {Box} box */
function pinOf(box) {
  return `${formatAddress(box.start)}@${box.since}${box.merged ? "+" : `-${untilOf(box)}`}`;
}

/**
 * @param {number} zoom
 * @param {number} offset
 */
function sightOptions(zoom, offset) {
  const isWhole = zoom <= 1;
  return {
    "addresses.zoom": isWhole ? "" : String(Number(zoom.toPrecision(6))),
    "addresses.offset": isWhole ? "" : clamp(offset, 0, 1 - 1 / zoom).toFixed(10),
  };
}

export class Picture {
  /** @param {HTMLElement} details */
  constructor(details) {
    this.plot = new Plot("The address space over time. Arrow keys go through its mappings.", 128);
    this.details = details;
    /** @type {Box[]} By address, then time. */
    this.list = [];
    /** @type {Set<Box> | null} What a search has found. */
    this.matches = null;
    this.folding = foldAddresses([]);
    /** @type {Box | undefined} */
    this.pinned = undefined;
    this.zoom = 1;
    this.offset = 0; // The position at the bottom edge.
    this.outline = el("div", { class: "outline", hidden: "" });
    this.plot.element.append(this.outline);
    this.listen();
  }

  /**
   * @param {Box[]} list
   * @param {Set<Box> | null} matches
   */
  show(list, matches) {
    const pin = option("addresses.mapping");
    const start = Number(pin.split("@")[0]) / PAGE_SIZE;

    if (list !== this.list) this.folding = foldAddresses(list);
    Object.assign(this, { list, matches });
    this.pinned = list.find((box) => box.start === start && pinOf(box) === pin);
    this.zoom = clamp(Number(option("addresses.zoom")) || 1, 1, ZOOM_MAX);
    this.offset = clamp(Number(option("addresses.offset")) || 0, 0, 1 - 1 / this.zoom);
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
    const [ink, text] = [themed("on-kind"), themed("text")];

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
      const isFound = !this.matches || this.matches.has(box);
      context.globalAlpha = !isFound ? 0.1 : box.perms.startsWith("---") ? 0.3 : 1;
      context.fillStyle = colors[box.kind];
      context.fillRect(x, y, width, height > 3 ? height - 1 : Math.max(height, isFound ? 0.6 : 0));
      if (height < LABEL_HEIGHT || width < 80 || !isFound) continue;
      const label = `${baseName(box.site.func.name)}  ${box.perms}`;
      context.fillStyle = context.globalAlpha < 1 ? text : ink;
      context.globalAlpha = 1;
      if (context.measureText(label).width < width - 12)
        context.fillText(label, x + 6, y + height / 2);
    }
    context.globalAlpha = 1;
    this.drawSmallMatches();
    this.drawFolds();
    this.drawAddresses();
    this.plot.drawGaps(false);
    this.point(this.pinned);
  }

  drawSmallMatches() {
    const { context } = this.plot;

    context.fillStyle = themed("accent");
    for (const box of this.matches || []) {
      const { x, y, width, height } = this.rectangleOf(box);
      const [wide, high] = [Math.max(width, MATCH_SIZE_MIN), Math.max(height, MATCH_SIZE_MIN)];
      if (height > 0 && Math.min(width, height) < MATCH_SIZE_MIN)
        context.fillRect(x - (wide - width) / 2, y - (high - height) / 2, wide, high);
    }
  }

  drawFolds() {
    const { context, left, right, top, bottom } = this.plot;

    for (const fold of this.folding.folds) {
      const [high, low] = [Math.max(this.yOf(fold.to), top), Math.min(this.yOf(fold.from), bottom)];
      const y = Math.round((high + low) / 2) + 0.5;
      const text = `${formatBytes((fold.end - fold.start) * PAGE_SIZE)} empty`;
      const [middle, half] = [(left + right) / 2, context.measureText(text).width / 2 + 8];
      if (low <= high) continue;
      context.strokeStyle = themed("faint");
      context.setLineDash([2, 4]);
      context.stroke(new Path2D(`M${left} ${y}H${middle - half}M${middle + half} ${y}H${right}`));
      context.setLineDash([]);
      context.font = `9px ${themed("sans")}`;
      this.plot.label(text, middle, y, "center");
    }
  }

  /** The lowest and the highest that are in sight, and as many between as have room. */
  drawAddresses() {
    const { context, left, top, bottom } = this.plot;
    const edges = [...this.folding.positions]
      .map(([page, position]) => ({ page, y: this.yOf(position) }))
      .filter(({ y }) => y >= top - 1 && y <= bottom + 1);
    const highest = edges[edges.length - 1];
    let last = Infinity;

    context.font = `10.5px ${themed("mono")}`;
    for (const edge of edges) {
      const { page, y } = edge;
      if (edge !== highest && Math.min(last - y, y - highest.y) < LABEL_SPACING) continue;
      this.plot.label(formatAddress(page), left - 9, y, "right");
      context.fillRect(left - 5, Math.round(y), 4, 1);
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
      // What a search has found wins over a neighbour that is as close.
      const isFound = distance < POINTER_REACH && this.matches && this.matches.has(box);
      const rank = distance + (box.merged ? POINTER_REACH - 0.5 : isFound ? -POINTER_REACH : 0);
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
    const zoom = clamp(this.zoom * factor, 1, ZOOM_MAX);

    update({ options: sightOptions(zoom, position - fixed / zoom) }, true);
  }

  /**
   * The options that pin @box and bring it into sight.
   * @param {Box | undefined} box
   * @param {number} [height] The pixels that it is to have at least.
   */
  optionsFor(box, height = 0) {
    if (!box) return { "addresses.mapping": "", ...sightOptions(1, 0) };

    const [low, high] = [this.positionOf(box.start), this.positionOf(box.end)];
    const needed = height / (high - low) / (this.plot.bottom - this.plot.top);
    const zoom = height ? clamp(needed, 1, ZOOM_MAX) : this.zoom;
    const isInSight = zoom === this.zoom && low >= this.offset && high <= this.offset + 1 / zoom;
    const offset = isInSight ? this.offset : (low + high) / 2 - 0.5 / zoom;
    return { "addresses.mapping": pinOf(box), ...sightOptions(zoom, offset) };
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
    if (next) update({ options: this.optionsFor(next) }, true);
  }

  listen() {
    const { canvas } = this.plot;
    const atOnce = (/** @type {Box} */ box, /** @type {Box} */ from) =>
      box.since <= untilOf(from) && untilOf(box) >= from.since;

    canvas.tabIndex = 0;
    canvas.addEventListener("pointermove", (event) => this.point(this.boxAt(event) || this.pinned));
    canvas.addEventListener("pointerleave", () => this.point(this.pinned));
    canvas.addEventListener("click", (event) => {
      const box = this.boxAt(event);
      update({ options: { "addresses.mapping": box ? pinOf(box) : "" } }, true);
    });
    canvas.addEventListener(
      "wheel",
      (event) => {
        const height = this.plot.bottom - this.plot.top;
        const offset = this.offset - event.deltaY / height / this.zoom;
        if (event.ctrlKey)
          this.zoomBy(2 ** (-event.deltaY / 120), (this.plot.bottom - event.offsetY) / height);
        else if (this.zoom > 1) update({ options: sightOptions(this.zoom, offset) }, true);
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
