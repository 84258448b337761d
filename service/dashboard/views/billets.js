// The billet records, searchable by heat, and one billet with its temperature map.

import { createBilletMap } from "../components/billet-map.js";
import { createSimulatedLabel } from "../components/indicators.js";
import { createNotFound } from "../components/outlet.js";
import { formatStrandValue } from "../components/primary-value.js";
import {
  createSearchPanel,
  createSelectFilter,
  createTextFilter,
} from "../components/search-panel.js";
import { createSourceLabel } from "../components/source-label.js";
import {
  composeComponents,
  createElement,
  createKeyedList,
  createPanel,
  createPropertyList,
  createTableRow,
  setAttributes,
} from "../dom.js";
import { UNKNOWN, capitaliseText, formatDateTime, formatNumber, formatPercent } from "../format.js";
import { getViewUrl, parseRoute } from "../router.js";
import { Query } from "../state/query.js";
import { getSourceIds } from "../state/store.js";
import { formatTemperature } from "../units.js";

const POLL_INTERVAL_MS = 10_000;

export function createBilletsView() {
  const node = createElement("div", { class: "view" });
  const createContent = (id) => (id ? createBilletDetail(id) : createBilletSearch());
  const render = createKeyedList(node, (id) => id, createContent);
  return { node, update: () => render([parseRoute().id]) };
}

function createBilletSearch() {
  return createSearchPanel({
    name: "billets",
    path: "/v1/billets",
    title: "Billets",
    noun: "billet",
    filters: [
      createTextFilter("Heat", "heat", "All or part of its number"),
      createSelectFilter(
        "Strand",
        "strand",
        getSourceIds("strand").map((id) => [id, id]),
      ),
      createSelectFilter("Limits", "outside_limits", [["true", "Outside limits"]]),
    ],
    headings: [
      "Cut",
      "Strand",
      "Heat",
      "Grade",
      "Length",
      "Mean",
      "Coldest",
      "Hottest",
      "Outside limits",
      "Measured",
      "Quality",
    ],
    createRow: createBilletRow,
    getVersion: () => Math.floor(performance.now() / POLL_INTERVAL_MS),
  });
}

function createQualityLabel({ quality, reason }) {
  const text = { good: "Good", uncertain: "~ Uncertain", bad: "? No reading" }[quality];
  const severity = quality === "good" ? "normal" : quality;
  return createElement(
    "span",
    { class: "status-label", "data-severity": severity, title: reason },
    text,
  );
}

function formatHeats({ heat, heats }) {
  return heats.join(", ") || heat || UNKNOWN;
}

function createBilletRow(billet) {
  const outsideText = formatNumber(billet.outside_limits_mm, "mm");
  const outsideAttributes = { class: "status-label", "data-severity": "abnormal" };
  return createTableRow(
    createElement("a", { href: getViewUrl("billets", billet.id) }, formatDateTime(billet.cut_time)),
    createSourceLabel(billet.strand),
    formatHeats(billet),
    billet.grade ?? UNKNOWN,
    formatNumber(billet.length_mm, "mm"),
    ...[billet.mean_k, billet.min_k, billet.max_k].map((kelvin) => formatTemperature(kelvin)),
    billet.outside_limits_mm > 0
      ? createElement("span", outsideAttributes, `! ${outsideText}`)
      : outsideText,
    formatPercent(billet.measured_fraction),
    createQualityLabel(billet),
  );
}

function createBilletDetail(id) {
  const path = `/v1/billets/${encodeURIComponent(id)}`;
  const [query, placeholder] = [new Query(), createElement("p", { class: "empty" })];
  const node = createElement("div", { class: "single-cell" }, placeholder);
  let content = null;
  const update = () => {
    query.refreshResult(path);
    setAttributes(placeholder, { text: query.errorMessage || "Loading…" });
    if (!content && (query.result || query.error?.status === 404)) {
      content = query.result
        ? createBilletPanels(query.result, path)
        : createNotFound("billet", id);
      node.replaceChildren(content.node);
    }
    content?.update?.();
  };
  return { node, update };
}

function createBilletPanels(billet, path) {
  const properties = createPropertyList();
  const map = billet.has_map
    ? createBilletMap(billet, path)
    : { node: createElement("p", { class: "empty" }, "This billet has no map."), update() {} };
  const formatExtreme = (kelvin, positionMm) =>
    kelvin == null ? UNKNOWN : `${formatTemperature(kelvin)} at ${formatNumber(positionMm, "mm")}`;
  const update = () =>
    properties.render([
      ["Heat", formatHeats(billet)],
      ["Grade", billet.grade ?? UNKNOWN],
      ["Head at the camera", formatDateTime(billet.start_time)],
      ["Tail at the camera", formatDateTime(billet.end_time)],
      ["Cut", formatDateTime(billet.cut_time)],
      ["Length", formatNumber(billet.length_mm, "mm")],
      ["Mean", Object.values(formatStrandValue({ ...billet, surface_k: billet.mean_k })).join(" ")],
      ["Coldest spot", formatExtreme(billet.min_k, billet.min_position_mm)],
      ["Hottest spot", formatExtreme(billet.max_k, billet.max_position_mm)],
      ["Length outside limits", formatNumber(billet.outside_limits_mm, "mm")],
      ["Measured length", formatPercent(billet.measured_fraction)],
      ...Object.entries(billet.regions_k ?? {}).map(([name, kelvin]) => [
        `Region ${name}`,
        formatTemperature(kelvin),
      ]),
    ]);
  const title = [
    `Billet ${billet.id}`,
    createQualityLabel(billet),
    billet.simulated && createSimulatedLabel(),
  ];
  const backLink = createElement(
    "a",
    { class: "button", href: getViewUrl("billets") },
    "All billets",
  );
  const downloadLink =
    billet.has_map &&
    createElement(
      "a",
      { class: "button", href: `${path}/map.png`, download: `billet_${billet.id}.png` },
      "Download",
    );
  const node = createElement(
    "div",
    { class: "stack billet-detail" },
    createPanel(
      "",
      title,
      backLink,
      createElement("p", { class: "reason" }, capitaliseText(billet.reason)),
      properties.node,
    ),
    createPanel("", "Temperature map, head at the left", downloadLink, map.node),
  );
  return composeComponents(node, [map, { update }]);
}
