// Indicators common to all views: alarm priority, source condition and quality reason.

import { createElement, setAttributes } from "../dom.js";
import { PRIORITIES, isSilenced, isUnacknowledged } from "../state/alarms.js";
import { formatReason } from "../state/attention.js";
import { getCondition } from "../state/condition.js";
import { getStatus, store } from "../state/store.js";

/** Each priority has its own colour, shape and number. Hidden when `alarm` is undefined. */
export function createPriorityBadge() {
  const node = createElement("span", { class: "badge", role: "img", hidden: true });
  const render = (alarm) => {
    setAttributes(node, { hidden: !alarm });
    if (!alarm) return;
    setAttributes(node, {
      text: String(PRIORITIES.indexOf(alarm.priority) + 1),
      "aria-label": `${alarm.priority} priority`,
      "data-priority": alarm.priority,
      "data-flashing": isUnacknowledged(alarm),
      "data-inactive": !alarm.active || isSilenced(alarm),
    });
  };
  return { node, render };
}

export function createStatusIndicator(id) {
  const [badge, label] = [createPriorityBadge(), createElement("span", { class: "status-label" })];
  const simulatedLabel = createSimulatedLabel();
  const update = () => {
    const condition = getCondition(id);
    badge.render(condition.alarm);
    const text = `${condition.symbol} ${condition.label}`.trim();
    setAttributes(label, { text, ...getSeverityAttributes(condition) });
    // If all sources are simulated, the header says so once.
    const hasRealSource = store.sources.values().some(({ status }) => !status.simulated);
    setAttributes(simulatedLabel, { hidden: !(getStatus(id).simulated && hasRealSource) });
  };
  return {
    node: createElement("span", { class: "status-indicator" }, badge.node, label, simulatedLabel),
    update,
  };
}

/** The attributes that select a source's colours in the style sheets. */
export function getSeverityAttributes({ severity, alarm }) {
  return {
    "data-severity": severity,
    "data-priority": severity === "abnormal" && alarm?.active && alarm.priority,
  };
}

/** The reading's `reason` message. */
export function createReasonText(id) {
  const node = createElement("p", { class: "reason" });
  const update = () => {
    const text = formatReason(getStatus(id));
    setAttributes(node, { text, title: text });
  };
  return { node, update };
}

export function createSimulatedLabel() {
  return createElement("span", { class: "simulated-label" }, "Simulated");
}
