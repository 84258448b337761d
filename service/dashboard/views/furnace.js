// The furnace ring and the selected tuyere's details.

import { createCameraImage } from "../components/camera-image.js";
import { createReasonText, createStatusIndicator } from "../components/indicators.js";
import { createMaintenanceButtons } from "../components/maintenance.js";
import { createSourceOutlet } from "../components/outlet.js";
import { createRing, createRingModeSelect } from "../components/ring.js";
import { createTrend, createTrendToolbar } from "../components/trend.js";
import { composeComponents, createElement, createPanel, createPropertyList } from "../dom.js";
import { formatDateTime, formatNumber, formatPercent } from "../format.js";
import { compareByUrgency, getAlarmLabel, isSilenced } from "../state/alarms.js";
import { getMedianRatios } from "../state/furnace.js";
import { getSourceIds, getStatus, store } from "../state/store.js";

const IMAGE_INTERVAL_MS = 250;

export function createFurnaceView() {
  const ids = getSourceIds("tuyere");
  const alarms = [...store.alarms.values()].filter(
    (alarm) => ids.includes(alarm.source) && !isSilenced(alarm),
  );
  const defaultId = alarms.sort(compareByUrgency)[0]?.source ?? ids[0];
  const outlet = createSourceOutlet("tuyere", ids, defaultId, createTuyereDetail);
  const ring = createRing(ids, outlet.getSelectedId);
  const node = createElement(
    "div",
    { class: "view ring-layout" },
    createPanel("", "Coal injection", createRingModeSelect(), ring.node),
    outlet.node,
  );
  // In the single-column layout the details are below the ring.
  ring.node.addEventListener("click", ({ target }) => {
    if (target.closest("a")) outlet.node.scrollIntoView({ block: "nearest", behavior: "smooth" });
  });
  return composeComponents(node, [ring, outlet]);
}

function createTuyereDetail(id) {
  const [indicator, reason] = [createStatusIndicator(id), createReasonText(id)];
  const [actions, properties] = [createMaintenanceButtons("tuyere", id), createPropertyList()];
  const [image, trend] = [createCameraImage(id, IMAGE_INTERVAL_MS), createTrend(id)];
  const update = () => {
    const [status, ratios] = [getStatus(id), getMedianRatios(id)];
    const suppressed = (status.suppressed ?? []).map(getAlarmLabel).join(", ");
    properties.render([
      ["Coal plume", formatNumber(status.coal_area_px, "px")],
      ["Threshold", formatNumber(status.threshold_px, "px")],
      ...(status.lances?.length > 1 ? status.lances.map(getLanceProperty) : []),
      ["Plume / own baseline", formatPercent(status.plume_share)],
      ["Plume / ring median", formatPercent(ratios.plume_ratio)],
      ["Brightness", formatPercent(status.brightness)],
      ["Brightness / ring median", formatPercent(ratios.brightness_ratio)],
      ["Obstructed area", formatPercent(status.obstructed_fraction)],
      ["Anomaly score (limit 1)", formatNumber(status.anomaly_score, "", 2)],
      ...(status.relearned ? [["Relearned", formatDateTime(status.relearned)]] : []),
      ["Frames dropped", formatNumber(status.frames_dropped)],
      ...(suppressed ? [["Suppressed", suppressed]] : []),
    ]);
  };
  const legendItems = ["Aperture", "Lance", "Plume", "Obstruction"].map((name) =>
    createElement("li", { class: name.toLowerCase() }, name),
  );
  const legend = createElement("ul", { class: "overlay-legend" }, legendItems);
  const values = createElement(
    "div",
    { class: "live-values" },
    reason.node,
    properties.node,
    legend,
  );
  const node = createElement(
    "div",
    { class: "tuyere-detail" },
    createPanel(
      "",
      [id, indicator.node],
      actions.node,
      createElement("div", { class: "live-panel" }, image.node, values),
    ),
    createPanel("", "Coal plume against its threshold", createTrendToolbar(trend), trend.node),
  );
  return composeComponents(node, [indicator, reason, actions, image, trend, { update }]);
}

function getLanceProperty({ blocked, coal_area_px }, index) {
  return [`Lance ${index + 1}`, (blocked ? "✕ Blocked, " : "") + formatNumber(coal_area_px, "px")];
}
