// One quantity of several sources on one scale, over a chosen span, with its export.

import { createChart } from "../components/chart.js";
import { createFilterForm, createTimeRangeInputs } from "../components/filter-form.js";
import { createNotFound } from "../components/outlet.js";
import { shortenId } from "../components/source-label.js";
import { createExportButton } from "../components/trend-export.js";
import {
  MIN_SPAN_K,
  SPAN_OPTIONS_S,
  buildLine,
  buildTimeAxis,
  createRenderThrottle,
  findDegradedIntervals,
} from "../components/trend.js";
import {
  createElement,
  createKeyedList,
  createLabel,
  createPanel,
  createSelect,
  setAttributes,
} from "../dom.js";
import { getViewUrl, parseRoute } from "../router.js";
import { getServiceTimeMs } from "../state/clock.js";
import { getQuantities, getQuantityScale } from "../state/quantities.js";
import { getSourceIds, isLive } from "../state/store.js";
import { TimeSeries } from "../state/time-series.js";

const TYPE_LABELS = { strand: "Strands", tuyere: "Tuyeres", "soft-sensor": "Soft sensors" };
const MAX_LINE_COUNT = 8;
const MAX_SPAN_DAYS = 92;

export function createTrendsView() {
  const types = Object.keys(TYPE_LABELS).filter((type) => getSourceIds(type).length);
  const tabs = types.map((type) =>
    createElement("a", { href: getViewUrl("trends", type) }, TYPE_LABELS[type]),
  );
  const container = createElement("div", { class: "single-cell" });
  const createPanelOf = (type) =>
    types.includes(type) ? createComparisonPanel(type) : createNotFound("trend", type);
  const renderPanel = createKeyedList(container, (type) => type, createPanelOf);
  const update = () => {
    const selectedType = parseRoute().id || types[0];
    tabs.forEach((tab, index) =>
      setAttributes(tab, { "aria-current": String(types[index] === selectedType) }),
    );
    renderPanel([selectedType]);
  };
  const tabBar =
    types.length > 1 && createElement("nav", { class: "tabs", "aria-label": "Source type" }, tabs);
  return { node: createElement("div", { class: "view stack" }, tabBar, container), update };
}

function createComparisonPanel(type) {
  const [allIds, quantities] = [getSourceIds(type), getQuantities(type)];
  const quantitySelect = createSelect(
    { name: "quantity" },
    quantities.map(({ key, label }) => [key, label]),
  );
  const spanSelect = createSelect(
    { name: "span" },
    [...SPAN_OPTIONS_S, ["custom", "From, to…"]],
    "3600",
  );
  const rangeInputs = createTimeRangeInputs();
  const defaultCount = { strand: MAX_LINE_COUNT, tuyere: 4, "soft-sensor": 1 }[type];
  const checkboxes = allIds.map((id, index) =>
    createElement(
      "label",
      { title: id },
      createElement("input", {
        type: "checkbox",
        name: "id",
        value: id,
        checked: index < defaultCount,
      }),
      type === "tuyere" ? shortenId(id, allIds) : id,
    ),
  );
  let selection = null;
  const exportButton = createExportButton(() => selection);
  const form = createFilterForm(
    `trends ${type}`,
    createLabel("Quantity", quantitySelect),
    createLabel("Span", spanSelect),
    rangeInputs.node,
    exportButton,
    createElement(
      "span",
      { class: "checkboxes", role: "group", "aria-label": TYPE_LABELS[type] },
      checkboxes,
    ),
  );
  const chart = createChart("Comparison of trends");
  const errorText = createElement("p", { class: "form-error", role: "status" });
  const seriesById = new Map(
    allIds.map((id) => [
      id,
      new TimeSeries(
        id,
        quantities.map(({ key }) => key),
      ),
    ]),
  );
  const isRenderDue = createRenderThrottle();

  function readRange() {
    const nowMs = getServiceTimeMs();
    if (spanSelect.value !== "custom")
      return { startMs: nowMs - (Number(spanSelect.value) || 3600) * 1000, endMs: nowMs };
    const { startMs, endMs, errorMessage } = rangeInputs.readRange();
    if (errorMessage || startMs === null || endMs === null)
      return { errorMessage: errorMessage || "Enter From and To." };
    const isTooLong = endMs - startMs > MAX_SPAN_DAYS * 86_400_000;
    return {
      startMs,
      endMs,
      errorMessage: isTooLong && `The span is limited to ${MAX_SPAN_DAYS} days.`,
    };
  }

  const update = () => {
    const values = form.readValues();
    const ids = values.getAll("id");
    const quantity = quantities.find(({ key }) => key === values.get("quantity")) ?? quantities[0];
    const scales = ids.map((id) => getQuantityScale(quantity, id));
    const { startMs, endMs, errorMessage: rangeError } = readRange();
    const errorMessage = rangeError || validateSelection(scales);
    setAttributes(rangeInputs.node, { hidden: spanSelect.value !== "custom" });
    setAttributes(errorText, { text: errorMessage });
    setAttributes(chart.node, { hidden: Boolean(errorMessage) });
    setAttributes(exportButton, { disabled: Boolean(errorMessage) || !isLive() });
    if (errorMessage) return;
    selection = { ids, quantities: [quantity], startMs, endMs };
    const seriesList = ids.map((id) => seriesById.get(id));
    for (const series of seriesList) series.updateRange(startMs, endMs, 600);
    if (!isRenderDue(`${values} ${scales[0].unit}`)) return;
    const buildSourceLine = (series, index) =>
      buildLine(series.sourceId, `series series-${index}`, series, (row) =>
        scales[index].convert(row[quantity.key]),
      );
    chart.render({
      ...buildTimeAxis(startMs, endMs, seriesList),
      unit: scales[0].unit,
      minSpan: scales[0].isTemperature ? MIN_SPAN_K : 0,
      lines: seriesList.map(buildSourceLine),
      // Lines break at bad readings. Hatching them would hide the other sources' values.
      intervals: seriesList
        .flatMap(findDegradedIntervals)
        .filter(({ kind }) => kind === "uncertain"),
    });
  };
  return {
    node: createPanel("comparison", "Trends", null, form.node, errorText, chart.node),
    update,
  };
}

function validateSelection(scales) {
  if (!scales.length) return "Select a source.";
  if (scales.length > MAX_LINE_COUNT) return `Select at most ${MAX_LINE_COUNT} sources.`;
  const units = new Set(scales.map(({ unit }) => unit));
  return units.size > 1 ? `These sources have different units: ${[...units].join(", ")}.` : "";
}
