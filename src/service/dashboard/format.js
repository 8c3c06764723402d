// Formats values for display. An unknown value is shown as a dash.

const orDash = (format) => (value) => (value === null || value === undefined ? "–" : format(value));
const makeNumberFormat = (maxDigits, notation) =>
  new Intl.NumberFormat("en", { maximumSignificantDigits: maxDigits, notation }).format;
const formatShort = makeNumberFormat(3);

export const formatCount = orDash((value) => value.toLocaleString("en"));
export const formatCompact = orDash(makeNumberFormat(3, "compact"));
export const formatCountWithNoun = (number, noun) =>
  `${formatCount(number)} ${noun}${number === 1 ? "" : "s"}`;

export const formatDuration = orDash((seconds) => {
  if (seconds < 0.9995) return `${makeNumberFormat(seconds < 0.1 ? 2 : 3)(seconds * 1000)} ms`;
  if (seconds < 120) return `${makeNumberFormat(seconds < 100 ? 2 : 3)(seconds)} s`;
  if (seconds < 7200) return `${makeNumberFormat(2)(seconds / 60)} min`;
  if (seconds < 172800) return `${makeNumberFormat(2)(seconds / 3600)} h`;
  return `${makeNumberFormat(2)(seconds / 86400)} d`;
});

export const formatBytes = orDash((size) => {
  const power = Math.min(Math.floor(Math.log2(Math.max(size, 1)) / 10), 4);
  return `${formatShort(size / 1024 ** power)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
});

/** `now` is the server's time, because the browser's clock may differ. */
export function formatRelativeTime(time, now) {
  if (!time) return "–";
  const seconds = Math.round((Date.parse(time) - now) / 1000);
  if (seconds === 0) return "now";
  return seconds > 0 ? `in ${formatDuration(seconds)}` : `${formatDuration(-seconds)} ago`;
}

export const formatTimeOfDay = (time) =>
  new Date(time).toLocaleTimeString(undefined, { hourCycle: "h23" });

/** Formats `time` in `timeZone`, by default the browser's. */
export function formatDateTime(time, timeZone) {
  const style = { dateStyle: "medium", timeStyle: "long", hourCycle: "h23" };
  try {
    return new Date(time).toLocaleString(undefined, { ...style, timeZone });
  } catch {
    return new Date(time).toLocaleString(undefined, style);
  }
}
