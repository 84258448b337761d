// Alarm definitions, sort orders, grouping and actions.

import { store } from "./store.js";

export const PRIORITIES = ["critical", "high", "medium", "low"];

/** Returns `{label, advice}`. A stored alarm can have a kind that the service does not define. */
export function getAlarmDefinition(kind) {
  return store.alarmDefinitions.get(kind) ?? { label: kind, advice: "" };
}

export function getAlarmLabel(kind) {
  return getAlarmDefinition(kind).label;
}

export function isUnacknowledged(alarm) {
  return ["unacknowledged", "returned-unacknowledged"].includes(alarm.state);
}

export function isSilenced(alarm) {
  return ["shelved", "suppressed", "out-of-service"].includes(alarm.state);
}

export function compareByPriority(left, right) {
  return (
    PRIORITIES.indexOf(left.priority) - PRIORITIES.indexOf(right.priority) ||
    right.active - left.active ||
    Date.parse(right.raised) - Date.parse(left.raised)
  );
}

/** Active and unacknowledged first, then ended and unacknowledged, then the others. */
export function compareByUrgency(left, right) {
  const getRank = (alarm) => (isUnacknowledged(alarm) ? (alarm.active ? 0 : 1) : 2);
  return getRank(left) - getRank(right) || compareByPriority(left, right);
}

/** The listed alarms as arrays, one per table row. Equal `group` and `state` share a row. */
export function getAlarmGroups(compare = compareByPriority) {
  const alarms = [...store.alarms.values()].sort(compare);
  const getKey = ({ id, group, state }) => (group ? `${group} ${state}` : id);
  return [...Map.groupBy(alarms, getKey).values()];
}

export function getGroupSourceIds(group) {
  const sourceIds = new Set(group.map((alarm) => alarm.source));
  return [...sourceIds].sort(new Intl.Collator("en", { numeric: true }).compare);
}

/** A source's listed alarms: active ones first, then by priority. */
export function getSourceAlarms(sourceId) {
  const alarms = [...store.alarms.values()].filter((alarm) => alarm.source === sourceId);
  return alarms.sort((left, right) => right.active - left.active || compareByPriority(left, right));
}
