// Everything that needs attention: the service's problems, and each source that is not normal.

import { ALARM_STATE_LABELS, capitaliseText } from "../format.js";
import { getAlarmLabel, getSourceAlarms } from "./alarms.js";
import { compareConditions, getCondition } from "./condition.js";
import { getStatus, isLive, store } from "./store.js";

/** Returns `{key, sourceId, reason}` items: the service's first, then by severity. */
export function listAttentionItems() {
  if (!isLive()) return [];
  const problems = store.health.problem_details;
  const serviceItems = problems
    .filter(({ source }) => !store.sources.has(source))
    .map(({ source, message }) => ({
      key: `service ${source} ${message}`,
      sourceId: null,
      reason: source ? `${source}: ${message}` : capitaliseText(message),
    }));
  const sourceItems = [...store.sources.keys()]
    .filter(needsAttention)
    .sort((left, right) => compareConditions(getCondition(left), getCondition(right)))
    .map((id) => ({ key: id, sourceId: id, reason: describeSource(id) }));
  return [...serviceItems, ...sourceItems];
}

function needsAttention(id) {
  const { severity, isPlannedStop } = getCondition(id);
  const hasAlarm = getSourceAlarms(id).some(
    ({ active, state }) => active && state !== "suppressed",
  );
  return (severity !== "normal" && !isPlannedStop) || hasAlarm || getOtherProblems(id).length > 0;
}

/** The messages of a source's health problems that are neither its alarms nor its reasons. */
function getOtherProblems(id) {
  const isInStatus = (code) =>
    store.alarmDefinitions.has(code) || getStatus(id).reason_codes?.includes(code);
  return store.health.problem_details
    .filter(({ source, code }) => source === id && !isInStatus(code))
    .map(({ message }) => capitaliseText(message));
}

function describeSource(id) {
  const alarmTexts = getSourceAlarms(id)
    .filter(({ active }) => active)
    .map(
      ({ kind, state }) => `${getAlarmLabel(kind)} (${ALARM_STATE_LABELS[state].toLowerCase()})`,
    );
  return [...new Set([...alarmTexts, formatReason(getStatus(id)), ...getOtherProblems(id)])]
    .filter(Boolean)
    .join(". ");
}

export function formatReason({ reason, picture_degraded }) {
  return capitaliseText(
    reason || (picture_degraded ? "low image contrast: change the filter" : ""),
  );
}
