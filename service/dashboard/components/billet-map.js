// A billet's temperature map, above its temperatures along the length on the same axis.

import { createElement, setAttributes, trackPointer } from "../dom.js";
import { formatNumber } from "../format.js";
import { getPreference } from "../preferences.js";
import { Query } from "../state/query.js";
import { formatTemperature, getDisplayScale } from "../units.js";
import { createChart } from "./chart.js";
import { applyColormap, computeColourRange } from "./colormap.js";
import { createColourBar } from "./colour-bar.js";
import { getNumberTicks } from "./ticks.js";
import { MIN_SPAN_K } from "./trend.js";

export function createBilletMap(billet, path) {
  const query = new Query();
  const canvas = createElement("canvas", { role: "img", "aria-label": "Temperature map" });
  const [colourBar, output] = [createColourBar(), createElement("output", { class: "muted" })];
  const chart = createChart("Temperature along the billet");
  const node = createElement(
    "div",
    { class: "billet-map" },
    output,
    canvas,
    chart.node,
    colourBar.node,
  );
  let [field, rangeK, cursor, renderedUnit] = [null, null, null, null];
  trackPointer(canvas, (position) => {
    cursor = position;
    update();
  });

  function formatCursorValue(lengthMm) {
    if (!cursor) return "Point at the map to read it.";
    const [column, row] = [field.width, field.height].map((size, axis) =>
      Math.min(size - 1, Math.floor(cursor[axis] * size)),
    );
    const temperature = formatTemperature(field.kelvin[row * field.width + column], 1);
    return `${temperature} at ${formatNumber(cursor[0] * lengthMm, "mm")} from the head`;
  }

  function update() {
    query.refreshResult(`${path}/map.json`);
    if (!query.result) return setAttributes(output, { text: query.errorMessage || "Loading…" });
    const { row_pitch_mm: pitchMm, temperatures_k: rows } = query.result;
    if (!field) {
      field = transposeRows(rows);
      rangeK = computeColourRange([field], null, [billet.min_k, billet.max_k]);
      setAttributes(canvas, { width: field.width, height: field.height });
      if (rangeK) canvas.getContext("2d").putImageData(applyColormap(field, rangeK), 0, 0);
    }
    setAttributes(output, { text: formatCursorValue(rows.length * pitchMm) });
    if (renderedUnit === getPreference("unit")) return;
    renderedUnit = getPreference("unit");
    colourBar.render(rangeK);
    chart.render(buildLengthFigure(rows, pitchMm));
  }
  return { node, update };
}

/** The service's rows run across the billet; the image has its length horizontal. */
function transposeRows(rows) {
  const [width, height] = [rows.length, rows[0].length];
  const getValue = (_, index) => rows[index % width][Math.floor(index / width)] ?? NaN;
  return { width, height, kelvin: Float32Array.from({ length: width * height }, getValue) };
}

function buildLengthFigure(rows, pitchMm) {
  const { unit, convert } = getDisplayScale("K");
  const lengthMm = rows.length * pitchMm;
  const buildRowPoints = (summariseRow) =>
    rows.map((row, index) => {
      const values = row.filter(Number.isFinite).map(convert);
      return [(index + 0.5) * pitchMm, ...(values.length ? summariseRow(values) : [])];
    });
  const getMean = (values) => [values.reduce((sum, value) => sum + value) / values.length];
  const getExtremes = (values) => [Math.min(...values), Math.max(...values)];
  return {
    minX: 0,
    maxX: lengthMm,
    getTicks: (maxCount) => getNumberTicks(0, lengthMm, maxCount),
    formatX: (positionMm) => formatNumber(positionMm, "mm"),
    note: "mm from the head",
    unit,
    minSpan: MIN_SPAN_K,
    lines: [{ name: "Mean across the width", kind: "measured", points: buildRowPoints(getMean) }],
    bands: [{ kind: "measured", points: buildRowPoints(getExtremes) }],
  };
}
