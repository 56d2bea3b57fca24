// A flame graph with its heading, search, modes and legend.
import { doubtBadge } from "./certainty.js";
import { button, el, fill, notice, swatch } from "./dom.js";
import { Flame } from "./flame.js";
import { formatShare, formatSource, shortened } from "./format.js";
import { shareOf } from "./numbers.js";
import { searchField } from "./search-field.js";
import { option, update } from "./state.js";

/**
 * @typedef {import("./frames.js").Frame} Frame
 * @typedef {import("./dom.js").Child} Child
 */

const NATIVE_COLORS = 4;
const RUNTIME_COLORS = ["kernel", "python", "java", "node"];

/** @type {Map<string, number>} Objects get their shades in the order in which they are met. */
const objectShades = new Map();

/** @param {string} runtime */
function runtimeColor(runtime) {
  if (runtime === "native") return "frame-0";
  return RUNTIME_COLORS.includes(runtime) ? `frame-${runtime}` : "frame-jit";
}

/** @param {Frame} frame */
export function colorOfRuntime({ func: { object, runtime } }) {
  if (!runtime) return "var(--frame-plain)";
  if (runtime !== "native") return `var(--${runtimeColor(runtime)})`;
  if (!objectShades.has(object)) objectShades.set(object, objectShades.size % NATIVE_COLORS);
  return `var(--frame-${objectShades.get(object)})`;
}

/** @param {Frame[]} frames */
export function runtimeLegend(frames) {
  const funcs = frames.filter((frame) => frame.total).map(({ func }) => func);
  const runtimes = [...new Set(funcs.map(({ runtime }) => runtime))].filter(Boolean).sort();

  return el(
    "span",
    { class: "legend" },
    ...runtimes.map((name) => el("span", { class: "key" }, swatch(runtimeColor(name)), name)),
    funcs.some(({ inlined }) => inlined) && el("span", { class: "key inlined" }, "inlined"),
  );
}

/** @param {Frame} frame */
export function frameHeading({ func }) {
  const traits = [func.runtime !== "native" && func.runtime, func.inlined && "inlined"];

  return el(
    "div",
    { class: "frame-heading" },
    el("h3", {}, shortened(func.name), el("small", {}, shortened(func.object))),
    el("small", {}, [shortened(formatSource(func)), ...traits].filter(Boolean).join(" · ")),
  );
}

/**
 * @param {string} name That of its options.
 * @param {string} title
 */
export function flameCard(name, title) {
  const flame = new Flame(name, `${title}, as a flame graph`);
  const heading = el("h2", {});
  const found = el("span", { class: "found-share", "aria-live": "polite" });
  const switcher = el("div", { class: "segments", role: "group" });
  const caption = el("p", { class: "caption" });
  const element = el(
    "section",
    { id: name, class: "card profile" },
    el(
      "div",
      { class: "toolbar" },
      heading,
      found,
      searchField(`${name}.search`, "Search"),
      switcher,
      button({ class: "unzoom", title: "Esc" }, () => flame.zoomTo(0), "Reset zoom"),
    ),
    flame.element,
    caption,
  );

  return {
    element,
    /**
     * Offers these modes, of which the first is the default, and gives the chosen one.
     * @param {string[]} modes
     */
    modeAmong(modes) {
      const mode = modes.find((each) => each === option(`${name}.mode`)) || modes[0];
      const choose = (/** @type {string} */ each) =>
        update({ options: { [`${name}.mode`]: each } });

      if (switcher.textContent !== modes.join(""))
        fill(switcher, ...modes.map((each) => button({}, () => choose(each), each)));
      for (const each of switcher.children)
        each.setAttribute("aria-pressed", String(each.textContent === mode));
      switcher.hidden = modes.length < 2;
      return mode;
    },
    /**
     * @param {Frame[]} frames
     * @param {import("./flame.js").FlameStyle} style
     * @param {{title?: string, summary: (frame: Frame) => string, doubts: string[],
     *          caption: Child[], ifEmpty: string}} words
     */
    show(frames, style, words) {
      const whole = style.weigh(frames[0]);
      flame.show(frames, style);
      if (!whole) fill(flame.element, notice(words.ifEmpty));

      const zoomed = frames[flame.zoomed];
      fill(
        heading,
        words.title || title,
        el("small", {}, words.summary(frames[0])),
        zoomed.id > 0 && el("small", { class: "zoomed" }, `zoomed to ${words.summary(zoomed)}`),
        doubtBadge(words.doubts),
      );
      const share = flame.search && shareOf(flame.foundWeight(), whole);
      fill(found, flame.search && (share ? `${formatShare(share)} found` : "No match"));
      found.classList.toggle("warning", !share);
      fill(caption, ...words.caption);
    },
  };
}
