// Display formats. An unknown value is always formatted as a dash.

export const UNKNOWN = "—";

export const ALARM_STATE_LABELS = {
  unacknowledged: "Unacknowledged",
  acknowledged: "Acknowledged",
  "returned-unacknowledged": "Ended, unacknowledged",
  shelved: "Shelved",
  suppressed: "Suppressed by a stop",
  "out-of-service": "Out of service",
  normal: "Ended",
};

export function formatNumber(value, unit = "", decimals = 0) {
  if (!Number.isFinite(value)) return UNKNOWN;
  return `${value.toFixed(decimals).replace(/^-(?=[0.]+$)/, "")} ${unit}`.trimEnd();
}

export function formatPercent(fraction) {
  return formatNumber(fraction == null ? null : fraction * 100, "%");
}

/** The number of decimals that resolves a difference of `step`. */
export function getDecimalCount(step) {
  return step > 0 ? Math.min(8, Math.max(0, -Math.floor(Math.log10(step) + 1e-9))) : 2;
}

export function formatCount(count, noun) {
  return `${count} ${noun}${count === 1 ? "" : "s"}`;
}

export function capitaliseText(text) {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

/** "out-of-service" becomes "Out of service". */
export function formatCode(code) {
  return capitaliseText(code.replaceAll("-", " "));
}

/** Local time as 2031-05-09 14:03:27, independent of the locale. */
export function formatDateTime(time) {
  if (time == null) return UNKNOWN;
  const date = new Date(time);
  const localDate = new Date(date.getTime() - date.getTimezoneOffset() * 60_000);
  return localDate.toISOString().slice(0, 19).replace("T", " ");
}

export function formatTimeOfDay(time) {
  return formatDateTime(time).slice(-8);
}

/** HH:MM:SS on the date of `nowMs`; MM-DD HH:MM on any other date. */
export function formatShortTime(time, nowMs) {
  const text = formatDateTime(time);
  const isToday = text.slice(0, 10) === formatDateTime(nowMs).slice(0, 10);
  return isToday ? text.slice(11) : text.slice(5, 16);
}

export function formatDuration(durationMs) {
  const seconds = Math.max(0, Math.floor(durationMs / 1000));
  const [minutes, hours] = [Math.floor(seconds / 60), Math.floor(seconds / 3600)];
  if (seconds < 120) return `${seconds} s`;
  if (minutes < 60) return `${minutes} min`;
  return hours < 48 ? `${hours} h ${minutes % 60} min` : `${Math.floor(hours / 24)} days`;
}

/** Local time as 2031-05-09_1403, for file names. */
export function formatFileTime(time) {
  return formatDateTime(time).slice(0, 16).replace(" ", "_").replace(":", "");
}

/** Empty unless the alarm ended other than by a measurement. */
export function formatEndReason({ end_reason, ended_by }) {
  if (!end_reason || end_reason === "measurement") return "";
  return formatCode(end_reason) + (ended_by ? ` (${ended_by})` : "");
}
