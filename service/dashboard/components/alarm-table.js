// A table of alarm groups. Rows are updated in place, so that buttons keep the keyboard focus.

import {
  createElement,
  createKeyedList,
  createTable,
  createTableRow,
  setAttributes,
} from "../dom.js";
import { ALARM_STATE_LABELS, formatDateTime, formatShortTime } from "../format.js";
import { getViewUrl } from "../router.js";
import { getAlarmLabel, getGroupSourceIds, isUnacknowledged } from "../state/alarms.js";
import { getServiceTimeMs } from "../state/clock.js";
import { canOperate } from "../state/store.js";
import { runAlarmAction } from "./alarm-actions.js";
import { createPriorityBadge } from "./indicators.js";
import { createActionButton } from "./notice.js";
import { createSourceLabel } from "./source-label.js";

const HEADINGS = ["Priority", "Raised", "Source", "Alarm", "Message", "State", "Actions"];

export function createAlarmTable() {
  const body = createElement("tbody", {});
  const render = createKeyedList(body, ([alarm]) => alarm.id, createAlarmRow);
  return { node: createTable("alarms", HEADINGS, body), render };
}

export function formatAlarmState({ state, shelved_until, active }) {
  if (state === "shelved") return `Shelved until ${formatDateTime(shelved_until).slice(5, 16)}`;
  return state === "acknowledged" && !active ? "Ended" : ALARM_STATE_LABELS[state];
}

/** Returns the `sourceName` and `message` that represent an alarm group. */
export function describeAlarmGroup(group) {
  const [{ source, message }] = group;
  const sourceIds = getGroupSourceIds(group);
  if (sourceIds.length === 1) return { sourceName: source, message };
  return {
    sourceName: `${sourceIds.length} sources`,
    message: `Simultaneous fault: ${sourceIds.join(", ")}. ${message}`,
  };
}

export function acknowledgeAlarms(alarms) {
  return runAlarmAction(alarms, "acknowledge", "ack");
}

function createAlarmRow(group) {
  const [{ id, kind, raised }] = group;
  const label = getAlarmLabel(kind);
  const [badge, timeText] = [
    createPriorityBadge(),
    createElement("span", { title: formatDateTime(raised) }),
  ];
  const [sourceText, messageText, stateText] = [
    createElement("span", {}),
    createElement("span", {}),
    createElement("span", {}),
  ];
  const renderSource = createKeyedList(
    sourceText,
    (name) => name,
    (name) => ({ node: createSourceLabel(name) }),
  );
  const acknowledgeButton = createActionButton("Acknowledge", () => acknowledgeAlarms(group));
  const openLink = createElement("a", { class: "button", href: getViewUrl("alarm", id) }, "Open");
  const node = createTableRow(badge.node, timeText, sourceText, label, messageText, stateText, [
    acknowledgeButton,
    openLink,
  ]);
  const update = (latestGroup) => {
    group = latestGroup;
    const [alarm] = group;
    const { sourceName, message } = describeAlarmGroup(group);
    badge.render(alarm);
    setAttributes(timeText, { text: formatShortTime(raised, getServiceTimeMs()) });
    renderSource([sourceName]);
    setAttributes(messageText, { text: message, title: message });
    setAttributes(stateText, { text: formatAlarmState(alarm) });
    setAttributes(acknowledgeButton, {
      hidden: !isUnacknowledged(alarm),
      disabled: !canOperate(),
      "aria-label": `Acknowledge ${sourceName}: ${label}`,
    });
    setAttributes(openLink, { "aria-label": `Open ${sourceName}: ${label}` });
    setAttributes(node, {
      "data-priority": alarm.priority,
      "data-unacknowledged": isUnacknowledged(alarm),
      "data-active": alarm.active,
    });
  };
  return { node, update };
}
