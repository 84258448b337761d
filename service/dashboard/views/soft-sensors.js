// All soft sensors, or one with its references, residuals and online correction.

import { getSourcePath } from "../api.js";
import { createReasonText, createStatusIndicator } from "../components/indicators.js";
import { createModelPanel } from "../components/model-panel.js";
import { createSourceOutlet } from "../components/outlet.js";
import { createPrimaryValue } from "../components/primary-value.js";
import { createRelearnButton } from "../components/relearn.js";
import { createSourceCard } from "../components/source-card.js";
import { createTextTable } from "../components/text-table.js";
import {
  MIN_SPAN_K,
  buildLine,
  buildSoftSensorFigure,
  createSpanSelect,
  createTrend,
  createTrendToolbar,
} from "../components/trend.js";
import {
  composeComponents,
  createElement,
  createPanel,
  createPropertyList,
  getNodes,
  setAttributes,
} from "../dom.js";
import { UNKNOWN, capitaliseText, formatDateTime, formatDuration } from "../format.js";
import { Query } from "../state/query.js";
import { canOperate, getSourceIds, getStatus } from "../state/store.js";
import { formatDifference, getDisplayScale } from "../units.js";

const REFERENCE_POLL_INTERVAL_MS = 3000;
const MAX_REFERENCE_ROW_COUNT = 50;

export function createSoftSensorsView() {
  const ids = getSourceIds("soft-sensor");
  const defaultId = ids.length === 1 ? ids[0] : "";
  const createContent = (id) => (id ? createSensorDetail(id) : createSensorCards(ids));
  const outlet = createSourceOutlet("soft sensor", [...ids, ""], defaultId, createContent);
  return composeComponents(createElement("div", { class: "view" }, outlet.node), [outlet]);
}

function createSensorCards(ids) {
  const cards = ids.map(createSourceCard);
  const note = createElement(
    "span",
    { class: "muted" },
    "Predicted from process signals. The band is the 95% interval.",
  );
  const node = createElement(
    "div",
    { class: "stack" },
    createElement("div", { class: "panel-header" }, note, createSpanSelect()),
    createElement("div", { class: "cards" }, getNodes(cards)),
  );
  return composeComponents(node, cards);
}

function createSensorDetail(id) {
  const [indicator, reason] = [createStatusIndicator(id), createReasonText(id)];
  const [value, properties, modelPanel] = [
    createPrimaryValue(id),
    createPropertyList(),
    createModelPanel(id),
  ];
  const relearnButton = getStatus(id).strand && createRelearnButton("soft-sensor", id);
  const referenceQuery = new Query();
  let references = [];
  const referenceTable = createTextTable(["Sampled", "Value", "Residual", "From"], (key) =>
    key.slice(0, 19),
  );
  const trend = createTrend(id, {
    buildFigure: (series) => buildPredictionFigure(series, references),
  });
  const residualTrend = createTrend(id, {
    label: "Residuals",
    buildFigure: (series) => buildResidualFigure(series, references),
  });
  const update = () => {
    const { bias, residual, drift_k, reference_age_s, unit, quality } = getStatus(id);
    const path = `/v1/${getSourcePath("soft-sensor", id)}/references`;
    references = referenceQuery.pollResult(path, REFERENCE_POLL_INTERVAL_MS) ?? [];
    const unverifiedText = quality === "bad" ? UNKNOWN : "Never";
    properties.render([
      [
        "Last verified",
        reference_age_s == null ? unverifiedText : `${formatDuration(reference_age_s * 1000)} ago`,
      ],
      ["Correction", formatDifference(bias, unit)],
      ["Latest residual", formatDifference(residual, unit)],
      ...(relearnButton ? [["Camera drift", formatDifference(drift_k, "K")]] : []),
    ]);
    const rows = references
      .slice(-MAX_REFERENCE_ROW_COUNT)
      .reverse()
      .map((reference) => getReferenceCells(reference, unit));
    referenceTable.render(rows, referenceQuery.errorMessage || "No references yet.");
    if (relearnButton) setAttributes(relearnButton, { disabled: !canOperate() });
  };
  const valueRow = createElement("div", { class: "value-row" }, value.node, reason.node);
  const node = createElement(
    "div",
    { class: "sensor-detail" },
    createElement(
      "div",
      { class: "stack" },
      createPanel("value-panel", [id, indicator.node], relearnButton, valueRow, properties.node),
      modelPanel.node,
      createPanel(
        "references",
        "References",
        null,
        createElement("div", { class: "scrollable" }, referenceTable.nodes),
      ),
    ),
    createElement(
      "div",
      { class: "stack" },
      createPanel("", "Prediction and references", createTrendToolbar(trend), trend.node),
      createPanel("", "Residuals and correction", null, residualTrend.node),
    ),
  );
  return composeComponents(node, [
    indicator,
    reason,
    value,
    modelPanel,
    { update },
    trend,
    residualTrend,
  ]);
}

function getReferenceCells({ time, value, residual, source, status }, sourceUnit) {
  const { convert, unit } = getDisplayScale(sourceUnit);
  return [
    `${formatDateTime(time)} ${time} ${source}`,
    `${Number(convert(value).toPrecision(5))} ${unit}`,
    formatDifference(residual, sourceUnit),
    capitaliseText(source) + (status === "accepted" ? "" : ` (${status})`),
  ];
}

/** One marker for each reference in the series' range. Outliers are a separate line. */
function buildReferenceMarkers(name, references, { startMs, endMs }, getValue) {
  const buildMarkers = (lineName, kind, status) => ({
    name: lineName,
    kind: `marker ${kind}`,
    points: references
      .filter((reference) => reference.status === status)
      .map((reference) => [Date.parse(reference.time), getValue(reference)])
      .filter(([timeMs]) => timeMs >= startMs && timeMs <= endMs)
      .flatMap((point) => [point, [point[0]]]),
  });
  const outliers = buildMarkers("Outlier", "outlier", "outlier");
  return [
    buildMarkers(name, "reference", "accepted"),
    ...(outliers.points.length ? [outliers] : []),
  ];
}

function buildPredictionFigure(series, references) {
  const { convert } = getDisplayScale(getStatus(series.sourceId).unit);
  const figure = buildSoftSensorFigure(series);
  const markers = buildReferenceMarkers("Reference", references, series, ({ value }) =>
    convert(value),
  );
  return { ...figure, lines: [...markers, ...figure.lines] };
}

function buildResidualFigure(series, references) {
  const { unit, convertDifference, isTemperature } = getDisplayScale(
    getStatus(series.sourceId).unit,
  );
  return {
    unit,
    minSpan: isTemperature ? MIN_SPAN_K / 2 : 0,
    lines: [
      ...buildReferenceMarkers("Residual", references, series, ({ residual }) =>
        convertDifference(residual),
      ),
      buildLine("Correction", "measured", series, ({ bias }) => convertDifference(bias)),
    ],
  };
}
