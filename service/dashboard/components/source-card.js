// A summary card for a strand or a soft sensor: condition, value and trend.

import { composeComponents, createElement, createPanel, getNodes, setAttributes } from "../dom.js";
import { getSourceUrl } from "../router.js";
import { findLinkedSensorId, getStatus, store } from "../state/store.js";
import { createReasonText, createStatusIndicator } from "./indicators.js";
import { createPrimaryValue, formatPrimaryValue } from "./primary-value.js";
import { createTrend } from "./trend.js";

export function createSourceCard(id) {
  const { type } = store.sources.get(id);
  const [indicator, value] = [createStatusIndicator(id), createPrimaryValue(id)];
  const [reason, trend] = [createReasonText(id), createTrend(id)];
  const sensorId = findLinkedSensorId(id);
  const linkedSensors = sensorId ? [createLinkedSensor(sensorId)] : [];
  const { strand } = getStatus(id);
  const subtitle =
    type === "strand" ? "Strand surface" : strand ? `Soft sensor of ${strand}` : "Soft sensor";
  const title = [
    createElement("a", { href: getSourceUrl(type, id) }, id),
    createElement("small", {}, subtitle),
  ];
  const valueRow = createElement(
    "div",
    { class: "value-row" },
    value.node,
    getNodes(linkedSensors),
  );
  const node = createPanel("card", title, [reason.node, indicator.node], valueRow, trend.node);
  return composeComponents(node, [indicator, value, reason, trend, ...linkedSensors]);
}

function createLinkedSensor(id) {
  const [indicator, valueText] = [createStatusIndicator(id), createElement("b", {})];
  const attributes = { class: "linked-sensor", href: getSourceUrl("soft-sensor", id) };
  const node = createElement("a", attributes, "Soft sensor", valueText, indicator.node);
  const update = () => setAttributes(valueText, { text: formatPrimaryValue(id) });
  return composeComponents(node, [indicator, { update }]);
}
