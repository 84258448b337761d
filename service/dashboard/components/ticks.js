// Axis ticks at round numbers and round times.

import { formatDateTime, formatNumber, getDecimalCount } from "../format.js";

const [MINUTE_MS, HOUR_MS, DAY_MS] = [60_000, 3_600_000, 86_400_000];
const TIME_STEPS_MS = [
  ...[1, 2, 5, 10, 15, 30].map((minutes) => minutes * MINUTE_MS),
  ...[1, 2, 3, 6, 12, 24, 48, 168].map((hours) => hours * HOUR_MS),
];

/** At most `maxCount` + 1 pairs of `[value, text]` between `low` and `high`. */
export function getNumberTicks(low, high, maxCount) {
  const minStep = (high - low) / Math.max(1, maxCount);
  const magnitude = 10 ** Math.floor(Math.log10(minStep));
  const step = magnitude * [1, 2, 5, 10].find((factor) => magnitude * factor >= minStep);
  const decimals = getDecimalCount(step);
  return listMultiples(low, high, step).map((value) => [value, formatNumber(value, "", decimals)]);
}

export function getTimeTicks(startMs, endMs, maxCount) {
  const stepMs = TIME_STEPS_MS.find((ms) => (endMs - startMs) / ms <= maxCount) ?? 14 * DAY_MS;
  const zoneOffsetMs = new Date(endMs).getTimezoneOffset() * MINUTE_MS;
  return listMultiples(startMs - zoneOffsetMs, endMs - zoneOffsetMs, stepMs).map((localMs) => {
    const timeMs = localMs + zoneOffsetMs;
    const text = formatDateTime(timeMs);
    return [timeMs, localMs % DAY_MS === 0 ? text.slice(5, 10) : text.slice(11, 16)];
  });
}

function listMultiples(low, high, step) {
  const first = Math.ceil(low / step);
  const length = Math.floor(high / step) - first + 1;
  return Array.from({ length }, (_, index) => (first + index) * step);
}
