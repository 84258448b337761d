// An SVG line chart. A null value splits its line: nothing is interpolated across it.

import { createElement, createKeyedList, createSvg, setAttributes, trackPointer } from "../dom.js";
import { formatNumber, getDecimalCount } from "../format.js";
import { getNumberTicks } from "./ticks.js";

const MARGINS = { left: 48, right: 12, top: 6, bottom: 22 };
const SPARKLINE_MARGINS = { left: 0, right: 0, top: 2, bottom: 2 };
const POINT_RADIUS_PX = 1.5;
const MARKER_RADIUS_PX = 5;
const UNCERTAIN_BAR_HEIGHT_PX = 5;

/**
 * `render` takes a figure:
 * - `minX`, `maxX`, `getTicks(maxCount)` and `formatX(x)`: the horizontal axis
 * - `unit`, `minSpan` and `startsAtZero`: the vertical axis
 * - `lines`: `{name, kind, points: [[x, y]]}`; `bands`: `{kind, points: [[x, low, high]]}`
 * - `intervals`: `{kind, start, end}`, where `kind` is `bad`, `uncertain` or `event`
 */
export function createChart(label, { isSparkline = false } = {}) {
  const plot = createSvg("svg", { role: "img", "aria-label": label });
  const plotArea = createElement("div", { class: "plot" }, plot);
  const legend = createElement("div", { class: "legend" });
  const node = createElement("div", { class: "chart" }, !isSparkline && legend, plotArea);
  const renderLegend = createKeyedList(
    legend,
    ({ name, kind }) => `${kind} ${name}`,
    createLegendEntry,
  );
  let [figure, cursorPx, width, height] = [null, null, 0, 0];

  new ResizeObserver(([{ contentRect }]) => {
    ({ width, height } = contentRect);
    render(figure);
  }).observe(plotArea);
  const moveCursor = (xPx) => {
    cursorPx = xPx;
    render(figure);
  };
  if (!isSparkline)
    trackPointer(plotArea, (position) => moveCursor(position && position[0] * width));

  function render(latestFigure) {
    figure = latestFigure;
    if (!figure || !width || !height) return;
    const layout = computeLayout(figure, width, height, isSparkline ? SPARKLINE_MARGINS : MARGINS);
    const { left, right, top, bottom } = layout;
    const cursorX = cursorPx > left && cursorPx < right ? layout.invertX(cursorPx) : null;
    const box = {
      x: left,
      y: top,
      width: Math.max(0, right - left),
      height: Math.max(0, bottom - top),
    };
    const createLine = ({ kind, points }) =>
      createSvg("path", { class: `line ${kind}`, d: buildLinePath(points, layout) });
    const createBand = ({ kind, points }) =>
      createSvg("path", { class: `band ${kind}`, d: buildBandPath(points, layout) });
    plot.replaceChildren(
      createSvg("rect", { class: "plot-background", ...box }),
      createSvg("g", { class: "axes" }, isSparkline ? [] : createAxes(figure, layout)),
      // A nested <svg> clips its children.
      createSvg(
        "svg",
        { ...box, viewBox: Object.values(box).join(" ") },
        (figure.intervals ?? []).map((interval) => createIntervalRect(interval, layout)),
        (figure.bands ?? []).map(createBand),
        figure.lines.toReversed().map(createLine),
        cursorX !== null &&
          createSvg("path", { class: "cursor-line", d: `M${cursorPx} ${top}V${bottom}` }),
      ),
    );
    if (!isSparkline) renderLegend(getLegendEntries(figure, layout, cursorX));
  }
  return { node, render };
}

function computeLayout(figure, width, height, margins) {
  const { minX, maxX, lines, bands = [], minSpan = 0, startsAtZero } = figure;
  let [minY, maxY] = [startsAtZero ? 0 : Infinity, -Infinity];
  for (const { points } of [...lines, ...bands]) {
    for (const [, low, high = low] of points) {
      if (low != null) [minY, maxY] = [Math.min(minY, low), Math.max(maxY, high)];
    }
  }
  const isEmpty = maxY < minY;
  if (isEmpty) [minY, maxY] = [0, 1];
  // `minSpan` keeps autoscaling from magnifying the noise of a constant value.
  const spanY = Math.max((maxY - minY) * 1.2, minSpan) || Math.abs(maxY) / 10 || 1;
  minY = startsAtZero ? -spanY * 0.04 : (minY + maxY - spanY) / 2;
  const [left, right] = [margins.left, width - margins.right];
  const [top, bottom] = [margins.top, height - margins.bottom];
  const roundPx = (px) => Math.round(px * 10) / 10;
  return {
    ...{ left, right, top, bottom, minY, spanY, isEmpty },
    scaleX: (x) => roundPx(left + ((x - minX) / (maxX - minX)) * (right - left)),
    scaleY: (y) => roundPx(bottom - ((y - minY) / spanY) * (bottom - top)),
    invertX: (px) => minX + ((px - left) / (right - left)) * (maxX - minX),
  };
}

function createAxes(figure, { left, right, top, bottom, minY, spanY, isEmpty, scaleX, scaleY }) {
  const yTicks = isEmpty
    ? []
    : getNumberTicks(minY, minY + spanY, Math.max(3, (bottom - top) / 32));
  const xTicks = figure.getTicks((right - left) / 70);
  return [
    ...yTicks.flatMap(([y, text]) => [
      createSvg("path", { d: `M${left} ${scaleY(y)}H${right}` }),
      createSvg("text", { x: left - 6, y: scaleY(y) + 4, "text-anchor": "end" }, text),
    ]),
    ...xTicks.flatMap(([x, text]) => [
      createSvg("path", { d: `M${scaleX(x)} ${top}V${bottom}` }),
      createSvg("text", { x: scaleX(x), y: bottom + 16, "text-anchor": "middle" }, text),
    ]),
  ];
}

function createIntervalRect({ kind, start, end }, { top, bottom, scaleX }) {
  const height = Math.max(0, kind === "uncertain" ? UNCERTAIN_BAR_HEIGHT_PX : bottom - top);
  const width = Math.max(2, scaleX(end) - scaleX(start));
  return createSvg("rect", {
    class: `interval ${kind}`,
    x: scaleX(start),
    y: bottom - height,
    width,
    height,
  });
}

function splitAtNulls(points) {
  const segments = [[]];
  for (const point of points) {
    if (point[1] == null) segments.push([]);
    else segments.at(-1).push(point);
  }
  return segments.filter((segment) => segment.length);
}

function buildPolyline(points, valueIndex, { scaleX, scaleY }) {
  return points.map((point) => `${scaleX(point[0])} ${scaleY(point[valueIndex])}`).join("L");
}

function buildLinePath(points, layout) {
  // The trailing "h0" renders a single point as a dot.
  const buildSegment = (segment) => `M${buildPolyline(segment, 1, layout)}h0`;
  return splitAtNulls(points).map(buildSegment).join("");
}

function buildBandPath(points, layout) {
  const buildSegment = (segment) =>
    `M${buildPolyline(segment, 1, layout)}L${buildPolyline(segment.toReversed(), 2, layout)}Z`;
  return splitAtNulls(points).map(buildSegment).join("");
}

/** The value at `cursorPx`, or null where the line is not drawn. */
function findValueAt(points, cursorPx, scaleX) {
  const index = points.findIndex(([x]) => scaleX(x) >= cursorPx);
  const neighbours = index < 0 ? [points.at(-1)] : [points[index - 1], points[index]];
  const getDistancePx = ([x]) => Math.abs(scaleX(x) - cursorPx);
  const candidates = neighbours.filter((point) => point?.[1] != null);
  const [nearest] = candidates.toSorted(
    (left, right) => getDistancePx(left) - getDistancePx(right),
  );
  const isOnLine =
    candidates.length === 2 || (nearest && getDistancePx(nearest) <= POINT_RADIUS_PX);
  return isOnLine ? nearest[1] : null;
}

/** The value of the marker that is nearest to `cursorPx`, or null if none is under it. */
function findMarkerAt(points, cursorPx, scaleX) {
  const getDistancePx = ([x]) => Math.abs(scaleX(x) - cursorPx);
  const markers = points.filter(
    (point) => point[1] != null && getDistancePx(point) <= MARKER_RADIUS_PX,
  );
  return markers.sort((left, right) => getDistancePx(left) - getDistancePx(right))[0]?.[1] ?? null;
}

/** The line names, and each line's value at the cursor. */
function getLegendEntries({ lines, unit, formatX, note }, { spanY, scaleX }, cursorX) {
  const values = lines.map(({ kind, points }) => {
    const findValue = kind.startsWith("marker") ? findMarkerAt : findValueAt;
    return cursorX === null ? null : findValue(points, scaleX(cursorX), scaleX);
  });
  // A limit is drawn across the whole range, but is no evidence that there was a reading.
  const hasData = lines.some(({ kind }, index) => kind !== "limit" && values[index] !== null);
  const formatValue = (index) =>
    formatNumber(hasData ? values[index] : null, "", getDecimalCount(spanY / 50));
  return [
    { name: "unit", kind: "unit", text: unit },
    ...lines.map(({ name, kind }, index) => ({
      name,
      kind,
      text: cursorX === null ? name : `${name} ${formatValue(index)}`,
    })),
    {
      name: "cursor",
      kind: "cursor-label",
      text: cursorX === null ? (note ?? "") : formatX(cursorX),
    },
  ];
}

function createLegendEntry({ kind }) {
  const node = createElement("span", { class: kind });
  return { node, update: ({ text }) => setAttributes(node, { text }) };
}
