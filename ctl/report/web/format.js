// Numbers and times as text.
import { PAGE_SIZE, report } from "./data.js";

const SECOND = 1e6;
const DAY = 86400 * SECOND;
const TEXT_MAX = 160;

/** @param {number} value */
function threeDigits(value) {
  return String(Number(value.toFixed(value >= 100 ? 0 : value >= 10 ? 1 : 2)));
}

/** @param {number} bytes */
export function formatBytes(bytes) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), units.length - 1);
  return `${threeDigits(bytes / 1024 ** power)} ${units[power]}`;
}

/** @param {number} count */
export function formatCount(count) {
  return Math.round(count).toLocaleString("en-US");
}

/**
 * @param {number} count
 * @param {string} noun
 */
export function plural(count, noun) {
  return `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/** @param {number} share */
export function formatShare(share) {
  return `${(100 * share).toFixed(1)}%`;
}

/**
 * @param {number} change
 * @param {(magnitude: number) => string} format
 */
export function signed(change, format) {
  return (change < 0 ? "−" : "+") + format(Math.abs(change));
}

/** @param {number} span In microseconds. */
export function formatSpan(span) {
  /** @type {[number, string][]} */
  const units = [
    [DAY, "d"],
    [3600 * SECOND, "h"],
    [60 * SECOND, "min"],
    [SECOND, "s"],
    [1e3, "ms"],
  ];
  const [size, unit] = units.find((each) => span >= each[0]) || [1, "µs"];
  return `${threeDigits(span / size)} ${unit}`;
}

/** @param {number} time */
function dateOf(time) {
  return new Date((report.epoch + time) / 1000);
}

/**
 * The reader's local time, without the parts that a stretch of this length has no use for.
 * @param {number} time
 * @param {number} [span]
 */
export function formatClock(time, span = report.span) {
  const text = formatDate(time);
  const from = span > DAY || text.slice(0, 10) !== formatDate(0).slice(0, 10) ? 5 : 11;
  const milliseconds = String(dateOf(time).getMilliseconds()).padStart(3, "0");
  return span < 60 * SECOND ? `${text.slice(from)}.${milliseconds}` : text.slice(from);
}

/** @param {number} time */
export function formatDate(time) {
  const date = dateOf(time);
  const local = new Date(date.getTime() - date.getTimezoneOffset() * 60000);
  return local.toISOString().slice(0, 19).replace("T", " ");
}

/** How far the reader's clock is ahead of UTC, in microseconds. */
export function zoneOffset() {
  return -dateOf(0).getTimezoneOffset() * 60 * SECOND;
}

export function formatZone(offset = zoneOffset()) {
  const minutes = Math.abs(offset) / (60 * SECOND);
  const rest = minutes % 60 ? `:${minutes % 60}` : "";
  return minutes ? `UTC${signed(offset, () => `${Math.floor(minutes / 60)}${rest}`)}` : "UTC";
}

/** @param {number} time Gives seconds since 1970, to the microsecond. */
export function formatEpoch(time) {
  return String(report.epoch + time).replace(/\d{6}$/, ".$&");
}

/** @param {number} nanoseconds */
export function formatCpu(nanoseconds) {
  return formatSpan(nanoseconds / 1000);
}

/** @param {import("./data.js").Func} func */
export function formatSource({ file, line }) {
  return file && line ? `${file}:${line}` : file;
}

/** @param {string} text Loses its middle if it would crowd out what follows. */
export function shortened(text) {
  return text.length > TEXT_MAX
    ? `${text.slice(0, TEXT_MAX / 2)}…${text.slice(-TEXT_MAX / 2)}`
    : text;
}

/** @param {number} page */
export function formatAddress(page) {
  return `0x${(BigInt(Math.round(page)) * BigInt(PAGE_SIZE)).toString(16)}`;
}

/** @param {string} path */
export function baseName(path) {
  return path.slice(path.lastIndexOf("/") + 1) || path;
}
