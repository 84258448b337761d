// The furnace in plan view: tuyeres clockwise from the top, each with a bar for its plume or brightness.

import {
  composeComponents,
  createElement,
  createKeyedList,
  createSelect,
  createSvg,
  getNodes,
  setAttributes,
} from "../dom.js";
import { ALARM_STATE_LABELS, formatPercent } from "../format.js";
import { getPreference, setPreference } from "../preferences.js";
import { getSourceUrl } from "../router.js";
import { getAlarmLabel } from "../state/alarms.js";
import { compareConditions, getCondition } from "../state/condition.js";
import { getFurnaceBalance, getMedianRatios } from "../state/furnace.js";
import { getStatus } from "../state/store.js";
import { createPriorityBadge, getSeverityAttributes } from "./indicators.js";
import { shortenId } from "./source-label.js";

// Above this count the labels on a ring are illegible, so a grid is used.
const MAX_RING_COUNT = 48;
const MAX_LISTED_ID_COUNT = 4;
// Lengths are in percent of the drawing's width.
const OUTER_RADIUS = 46;
const REFERENCE_BAR_LENGTH = 9;
const MAX_RATIO = 1.6;
// A bar reaches the dashed circle at a ratio of 1.
const RING_MODES = {
  "plume-median": { label: "Plume / ring median", getValues: getMedianRatios, key: "plume_ratio" },
  "plume-baseline": { label: "Plume / own baseline", getValues: getStatus, key: "plume_share" },
  "brightness-median": {
    label: "Brightness / ring median",
    getValues: getMedianRatios,
    key: "brightness_ratio",
  },
};

export function createRing(ids, getSelectedId = null) {
  const isRing = ids.length <= MAX_RING_COUNT;
  const markerSize = Math.min(11, ((2 * Math.PI * OUTER_RADIUS) / (ids.length + Math.PI)) * 0.92);
  const radius = OUTER_RADIUS - markerSize / 2;
  const wallRadius = radius - markerSize / 2 - 1;
  const getAngle = (index) => (2 * Math.PI * index) / ids.length;
  const getFocusId = () => (ids.includes(getSelectedId?.()) ? getSelectedId() : ids[0]);
  const markers = ids.map((id, index) => {
    const marker = createTuyereMarker(id, shortenId(id, ids), getSelectedId, getFocusId);
    marker.node.style.setProperty("--offset-x", Math.sin(getAngle(index)).toFixed(4));
    marker.node.style.setProperty("--offset-y", -Math.cos(getAngle(index)).toFixed(4));
    return marker;
  });
  const bars = isRing
    ? ids.map((id, index) => createBar(id, getAngle(index), wallRadius, markerSize * 0.5))
    : [];
  const drawing = createSvg(
    "svg",
    { viewBox: "-50 -50 100 100", "aria-hidden": "true" },
    createSvg("circle", { class: "hearth", r: wallRadius }),
    createSvg("circle", { class: "reference", r: wallRadius - REFERENCE_BAR_LENGTH }),
    getNodes(bars),
  );
  const summary = createSummary(ids);
  const links = createElement("div", { class: "tuyeres", onkeydown: moveFocus }, getNodes(markers));
  const layout = createElement(
    "div",
    { class: isRing ? "ring" : "tuyere-grid" },
    isRing && drawing,
    summary.node,
    links,
  );
  layout.style.setProperty("--marker-size", markerSize);
  layout.style.setProperty("--radius", radius);
  return composeComponents(createElement("div", { class: "furnace" }, layout), [
    ...markers,
    ...bars,
    summary,
  ]);
}

function createTuyereMarker(id, label, getSelectedId, getFocusId) {
  const [badge, symbol] = [createPriorityBadge(), createElement("span", { class: "symbol" })];
  const attributes = { class: "tuyere", href: getSourceUrl("tuyere", id) };
  const node = createElement(
    "a",
    attributes,
    createElement("span", { class: "name" }, label),
    symbol,
    badge.node,
  );
  const update = () => {
    const condition = getCondition(id);
    const { alarm } = condition;
    const alarmText = alarm
      ? `. ${getAlarmLabel(alarm.kind)}: ${ALARM_STATE_LABELS[alarm.state]}`
      : "";
    const description = `${id}: ${condition.label}${alarmText}`;
    const { label: ratioLabel, getValues, key } = getRingMode();
    badge.render(alarm);
    setAttributes(symbol, { text: condition.symbol });
    setAttributes(node, {
      ...getSeverityAttributes(condition),
      "aria-label": description,
      "aria-current": String(id === getSelectedId?.()),
      // Roving tabindex: the ring is one tab stop, and the arrow keys move within it.
      tabindex: id === getFocusId() ? 0 : -1,
      title: `${description}. ${ratioLabel}: ${formatPercent(getValues(id)[key])}`,
    });
  };
  return { node, update };
}

/** Chooses what the bars show. */
export function createRingModeSelect() {
  const options = Object.entries(RING_MODES).map(([mode, { label }]) => [mode, label]);
  const onchange = (event) => setPreference("ringMode", event.target.value);
  return createSelect(
    { "aria-label": "Bars of the ring", onchange },
    options,
    getPreference("ringMode"),
  );
}

function getRingMode() {
  return RING_MODES[getPreference("ringMode")] ?? RING_MODES["plume-median"];
}

function createBar(id, angle, wallRadius, width) {
  const bar = createSvg("rect", { class: "bar", x: -width / 2, y: -wallRadius, width });
  const thresholdLine = createSvg("path", { class: "threshold" });
  const getLength = (ratio) => Math.min(ratio, MAX_RATIO) * REFERENCE_BAR_LENGTH;
  let thresholdLength = 0;
  const update = () => {
    const { getValues, key } = getRingMode();
    const { [key]: ratio, coal_area_px } = getValues(id);
    const { threshold_px } = getStatus(id);
    setAttributes(bar, { height: getLength(ratio ?? 0).toFixed(1) });
    // The reference is area / ratio, which is undefined without a plume: keep the last value.
    if (ratio == null || key === "brightness_ratio") thresholdLength = 0;
    else if (ratio > 0.05 && coal_area_px)
      thresholdLength = getLength((threshold_px / coal_area_px) * ratio);
    const y = (thresholdLength - wallRadius).toFixed(1);
    setAttributes(thresholdLine, { d: thresholdLength ? `M${-width / 2} ${y}h${width}` : "" });
  };
  const transform = `rotate(${(angle * 180) / Math.PI})`;
  return { node: createSvg("g", { transform }, bar, thresholdLine), update };
}

/** The count of flowing tuyeres, and the ids of the others by condition. */
function createSummary(ids) {
  const imbalanceText = createElement("span", { class: "imbalance" });
  const [countText, caption, list] = [
    createElement("b", {}),
    createElement("span", {}),
    createElement("ul", {}),
  ];
  const shortIds = ids.map((id) => shortenId(id, ids));
  const renderGroups = createKeyedList(list, ([{ label }]) => label, createSummaryItem);
  const update = () => {
    const exceptions = ids
      .map((id, index) => ({ shortId: shortIds[index], ...getCondition(id) }))
      .filter(({ severity }) => severity !== "normal");
    const isAllStale = ids.every((id) => getStatus(id).stale);
    setAttributes(countText, {
      text: isAllStale ? "?" : `${ids.length - exceptions.length} of ${ids.length}`,
    });
    setAttributes(caption, { text: isAllStale ? "no current data" : "flowing normally" });
    const imbalance = formatPercent(getFurnaceBalance()?.imbalance);
    setAttributes(imbalanceText, { text: `Plume imbalance ${imbalance}`, hidden: ids.length < 2 });
    const groups = [...Map.groupBy(exceptions, ({ label }) => label).values()];
    renderGroups(groups.sort(([left], [right]) => compareConditions(left, right)));
  };
  return {
    node: createElement("div", { class: "ring-summary" }, countText, caption, imbalanceText, list),
    update,
  };
}

function createSummaryItem() {
  const node = createElement("li", {});
  const update = (group) => {
    const ids = group.map(({ shortId }) => shortId);
    const idsText = ids.length > MAX_LISTED_ID_COUNT ? `${ids.length} tuyeres` : ids.join(", ");
    setAttributes(node, { text: `${group[0].symbol} ${group[0].label}: ${idsText}` });
  };
  return { node, update };
}

function moveFocus(event) {
  const { target, currentTarget: container, key } = event;
  const next = target.nextElementSibling ?? container.firstElementChild;
  const previous = target.previousElementSibling ?? container.lastElementChild;
  const marker = { ArrowRight: next, ArrowDown: next, ArrowLeft: previous, ArrowUp: previous }[key];
  if (!marker || event.altKey) return;
  event.preventDefault();
  marker.focus();
}
