// The view of one address space: which process is pictured, and the search in it.
import { doubtBadge, mappingDoubts } from "./certainty.js";
import { PAGE_SIZE, report, stackOf } from "./data.js";
import { button, el, fill, swatch } from "./dom.js";
import { formatCount, plural } from "./format.js";
import { boxes, lineTree, sites } from "./memory-data.js";
import { groupBy, sumOf } from "./numbers.js";
import { Picture } from "./picture.js";
import { searchField } from "./search-field.js";
import { isChosen, isInRange, subjectLabel } from "./selection.js";
import { link, option, state, update } from "./state.js";

/** @typedef {import("./memory-data.js").Box} Box */

const MATCH_HEIGHT = 14;
const HEX_ADDRESS = /^(?:0x([0-9a-f]{1,16})|([0-9a-f]{8,16}))$/;

/**
 * The boxes that hold an address, the latest first, or that have the text in their name or stack.
 * @param {Box[]} list
 * @param {string} search
 */
function findBoxes(list, search) {
  const text = search.trim().toLowerCase();
  if (!text) return [];

  const address = HEX_ADDRESS.exec(text);
  const page = address ? Number(BigInt(`0x${address[1] || address[2]}`) / BigInt(PAGE_SIZE)) : -1;
  const hasText = (/** @type {{name: string}} */ { name }) => name.toLowerCase().includes(text);
  const named = new Set(
    sites.filter((site) => hasText(site.func) || stackOf(lineTree, site.lines).some(hasText)),
  );
  const found = list.filter(
    (box) => (box.start <= page && page < box.end) || (!box.merged && named.has(box.site)),
  );
  return found.sort(
    (a, b) => Math.sign(a.merged) - Math.sign(b.merged) || (address ? b.since - a.since : 0),
  );
}

/** @type {{key: string, list: Box[], others: Box[]}} */
let lastPictured = { key: "", list: [], others: [] };

/** A picture is of one process: of those that are chosen, the most important. */
function picturedBoxes() {
  const key = [state.subject, state.first, state.end].join();
  if (key !== lastPictured.key) {
    const all = boxes.filter((box) => isChosen(box) && isInRange(box));
    const list = all.filter((box) => box.subject === all[0].subject);
    lastPictured = { key, list, others: all.slice(list.length) };
  }
  return lastPictured;
}

/**
 * @param {Box[]} matches
 * @param {Box | undefined} pinned
 */
function describeMatches(matches, pinned) {
  const index = pinned ? matches.indexOf(pinned) : -1;
  const count = `${formatCount(matches.length)} match${matches.length === 1 ? "" : "es"}`;
  if (matches.length > 0) return [index < 0 ? count : `${formatCount(index + 1)} of ${count}`];

  const elsewhere = findBoxes(picturedBoxes().others, option("addresses.search"));
  const [first] = groupBy(elsewhere, (box) => box.subject);
  if (!first) return ["No match"];
  const [subject, found] = first;
  return [
    `No match here, but ${formatCount(found.length)} in `,
    link({}, { subject }, subjectLabel(subject)),
  ];
}

/** @returns {import("./state.js").View} */
export function addressView() {
  const details = el("aside", { id: "mapping", class: "card", "aria-live": "polite" });
  const picture = new Picture(details);
  const [heading, caption] = [el("h2", {}), el("p", { class: "caption" })];
  const found = el("span", { class: "found-share", "aria-live": "polite" });
  const legend = report.kinds.map((kind) => el("span", { class: "key" }, swatch(kind), kind));
  const doubts = () => (picture.list.length ? mappingDoubts(state, picture.list[0].subject) : []);
  /** @type {Box[]} */
  let matches = [];

  /** @param {number} step */
  function goToMatch(step) {
    const index = picture.pinned ? matches.indexOf(picture.pinned) : -1;
    const next = matches[index < 0 ? 0 : (index + step + matches.length) % matches.length];
    if (next) update({ options: picture.optionsFor(next, MATCH_HEIGHT) }, true);
  }

  const field = searchField(
    "addresses.search",
    "Name or address",
    (search) => picture.optionsFor(findBoxes(picture.list, search)[0], MATCH_HEIGHT),
    (event) => goToMatch(event.shiftKey ? -1 : 1),
  );
  const steps = el(
    "div",
    { class: "segments", role: "group" },
    button({ "aria-label": "Previous match", title: "Shift+Enter" }, () => goToMatch(-1), "‹"),
    button({ "aria-label": "Next match", title: "Enter" }, () => goToMatch(1), "›"),
  );
  const zoom = el(
    "div",
    { class: "segments", role: "group" },
    button({ "aria-label": "Zoom out" }, () => picture.zoomBy(0.5), "−"),
    button({ "aria-label": "Zoom in" }, () => picture.zoomBy(2), "+"),
  );

  function draw() {
    const { list, others } = picturedBoxes();
    const subject = list.length > 0 && report.subjects[list[0].subject];
    const merged = sumOf(list, (box) => box.merged);
    const search = option("addresses.search").trim();

    fill(
      heading,
      subject ? subject.name : "Address space",
      subject && el("small", {}, subject.detail),
      subject && doubtBadge(mappingDoubts(state, list[0].subject)),
    );
    fill(
      caption,
      el("span", { class: "legend" }, ...legend),
      !subject && "No single process that is chosen has a mapping in this range. ",
      merged > 0 &&
        `Aggregated: the grey stands for ${plural(merged, "small or brief mapping")}, ` +
          "which a search finds by address only. ",
      others.length > 0 && "Choose another process at the top. ",
      "Empty stretches are folded, heights are not to scale, and pale means no access.",
    );
    matches = findBoxes(list, search);
    steps.hidden = matches.length < 2;
    picture.show(list, search ? new Set(matches) : null);
    fill(found, ...(search ? describeMatches(matches, picture.pinned) : []));
    found.classList.toggle("warning", matches.length === 0);
  }

  const toolbar = el("div", { class: "toolbar" }, heading, found, steps, field, zoom);
  const card = el("section", { class: "card" }, toolbar, picture.plot.element, caption);
  return { element: el("div", { class: "addresses" }, card, details), draw, doubts };
}
