// A source's trend: a tuyere with its threshold, or a strand with its soft sensor and limits.

import { createElement, createSelect } from "../dom.js";
import { formatDateTime } from "../format.js";
import { getPreference, setPreference } from "../preferences.js";
import { getServiceTimeMs } from "../state/clock.js";
import { getQuantities } from "../state/quantities.js";
import { findLinkedSensorId, getStatus, store } from "../state/store.js";
import { TimeSeries } from "../state/time-series.js";
import { getDisplayScale } from "../units.js";
import { createChart } from "./chart.js";
import { observeVisibility } from "./poller.js";
import { getTimeTicks } from "./ticks.js";
import { createExportButton } from "./trend-export.js";

export const SPAN_OPTIONS_S = [
  ["120", "2 minutes"],
  ["600", "10 minutes"],
  ["3600", "1 hour"],
  ["28800", "8 hours"],
  ["86400", "24 hours"],
  ["604800", "7 days"],
];
const SPARKLINE_SPAN_MS = 120_000;
const RENDER_INTERVAL_MS = 900;
export const MIN_SPAN_K = 20;
const FIELDS = {
  tuyere: ["coal_area_px", "threshold_px"],
  strand: ["surface_k"],
  "soft-sensor": ["prediction", "low", "high", "bias"],
};
const FIGURE_BUILDERS = {
  tuyere: buildTuyereFigure,
  strand: buildStrandFigure,
  "soft-sensor": buildSoftSensorFigure,
};

export function createSpanSelect() {
  const onchange = (event) => setPreference("trendSpanS", event.target.value);
  const attributes = { "aria-label": "Trend span", onchange };
  return createSelect(attributes, SPAN_OPTIONS_S, getPreference("trendSpanS"));
}

/**
 * `isSparkline` omits the axes. `eventMs` fixes the range to the minutes around that time.
 * `buildFigure` replaces the lines that are usual for the source's type.
 */
export function createTrend(id, options = {}) {
  const { type } = store.sources.get(id);
  const { isSparkline, eventMs, label = "Trend", buildFigure = FIGURE_BUILDERS[type] } = options;
  const chart = createChart(`${label} of ${id}`, { isSparkline });
  const isVisible = observeVisibility(chart.node);
  const sensorId = type === "strand" && findLinkedSensorId(id);
  const [series, sensorSeries] = [
    new TimeSeries(id, FIELDS[type]),
    sensorId ? new TimeSeries(sensorId, FIELDS["soft-sensor"]) : null,
  ];
  const isRenderDue = createRenderThrottle();

  function getRange() {
    if (eventMs) return [eventMs - 120_000, eventMs + 60_000];
    const nowMs = getServiceTimeMs();
    return [nowMs - (isSparkline ? SPARKLINE_SPAN_MS : getPreference("trendSpanS") * 1000), nowMs];
  }

  const update = () => {
    if (!isVisible()) return;
    const [startMs, endMs] = getRange();
    for (const item of [series, sensorSeries])
      item?.updateRange(startMs, endMs, isSparkline ? 60 : 600);
    if (!isRenderDue(`${getPreference("unit")} ${getPreference("trendSpanS")}`)) return;
    chart.render({
      ...buildTimeAxis(startMs, endMs, [series]),
      intervals: [
        ...findDegradedIntervals(series),
        ...(eventMs ? [{ kind: "event", start: eventMs, end: eventMs }] : []),
      ],
      // The current limits may differ from those at the time of a past alarm.
      ...buildFigure(series, sensorSeries, eventMs ? null : [startMs, endMs]),
    });
  };
  const getSelection = () => {
    const [startMs, endMs] = getRange();
    return { ids: [id], quantities: getQuantities(type), startMs, endMs };
  };
  return { node: chart.node, update, getSelection };
}

/** The span selector and the export button of `trend`. */
export function createTrendToolbar(trend) {
  return createElement(
    "span",
    { class: "buttons" },
    createSpanSelect(),
    createExportButton(trend.getSelection),
  );
}

/** Returns a predicate that is true once per render interval, and when `settings` changes. */
export function createRenderThrottle() {
  let [renderedAtMs, renderedSettings] = [-Infinity, ""];
  return (settings) => {
    if (settings === renderedSettings && performance.now() - renderedAtMs < RENDER_INTERVAL_MS)
      return false;
    [renderedAtMs, renderedSettings] = [performance.now(), settings];
    return true;
  };
}

export function buildTimeAxis(startMs, endMs, seriesList) {
  return {
    minX: startMs,
    maxX: endMs,
    getTicks: (maxCount) => getTimeTicks(startMs, endMs, maxCount),
    formatX: formatDateTime,
    note: seriesList.some(({ loadFailed }) => loadFailed) ? "History could not be loaded" : "",
  };
}

function buildTuyereFigure(series) {
  return {
    unit: "px",
    startsAtZero: true,
    lines: [
      buildLine("Coal plume", "measured", series, (row) => row.coal_area_px),
      buildLine("Threshold", "limit", series, (row) => row.threshold_px),
    ],
    bands: [buildMinMaxBand(series, (areaPx) => areaPx)],
  };
}

function buildStrandFigure(series, sensorSeries, limitRange) {
  const { unit, convert } = getDisplayScale("K");
  const sensorFigure = sensorSeries
    ? buildSoftSensorFigure(sensorSeries)
    : { lines: [], bands: [] };
  const { low_limit_k, high_limit_k } = getStatus(series.sourceId);
  const limitLines = Object.entries({ "Low limit": low_limit_k, "High limit": high_limit_k })
    .filter(([, limitK]) => limitK != null && limitRange)
    .map(([name, limitK]) => ({
      name,
      kind: "limit",
      points: limitRange.map((timeMs) => [timeMs, convert(limitK)]),
    }));
  const cameraLine = buildLine("Camera", "measured", series, (row) => convert(row.surface_k));
  return {
    unit,
    minSpan: MIN_SPAN_K,
    lines: [cameraLine, ...sensorFigure.lines, ...limitLines],
    bands: [buildMinMaxBand(series, convert), ...sensorFigure.bands],
  };
}

export function buildSoftSensorFigure(series) {
  const { unit, convert, isTemperature } = getDisplayScale(getStatus(series.sourceId).unit);
  const points = buildPoints(series, (row) =>
    row.quality === "bad" ? [] : [convert(row.low), convert(row.high)],
  );
  return {
    unit,
    minSpan: isTemperature ? MIN_SPAN_K : 0,
    lines: [buildLine("Soft sensor", "predicted", series, (row) => convert(row.prediction))],
    bands: [{ kind: "predicted", points }],
  };
}

export function buildLine(name, kind, series, getValue) {
  const points = buildPoints(series, (row) => (row.quality === "bad" ? [] : [getValue(row)]));
  return { name, kind, points };
}

/** The minimum and maximum of each step, so that averaging hides no transient. */
function buildMinMaxBand(series, convert) {
  const points = buildPoints(series, (row) => [convert(row.min), convert(row.max)]);
  return { kind: "measured", points };
}

/** Inserts a point without a value into each gap. */
function buildPoints({ rows, maxIntervalMs }, getValues) {
  return rows.flatMap((row, index) => {
    const point = [row.timeMs, ...getValues(row)];
    const followsGap = row.timeMs - rows[index - 1]?.timeMs > maxIntervalMs;
    return followsGap ? [[row.timeMs - maxIntervalMs], point] : [point];
  });
}

/** The intervals in which the quality is not good or there is no data. */
export function findDegradedIntervals({ rows, maxIntervalMs }) {
  const intervals = [];
  const addInterval = (kind, start, end) => {
    const last = intervals.at(-1);
    if (last?.kind === kind && last.end === start) last.end = end;
    else intervals.push({ kind, start, end });
  };
  rows.forEach(({ timeMs, quality, stale }, index) => {
    const nextMs = rows[index + 1]?.timeMs;
    if (nextMs - timeMs > maxIntervalMs) addInterval("bad", timeMs, nextMs);
    else if (quality !== "good")
      addInterval(quality, timeMs, nextMs ?? (stale ? getServiceTimeMs() : timeMs + 1000));
  });
  return intervals;
}
