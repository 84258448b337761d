// A source's condition as a label and a symbol, so that no view relies on colour alone.

import { PRIORITIES, getAlarmLabel, getSourceAlarms, isSilenced } from "./alarms.js";
import { getStatus, store } from "./store.js";

const defineCondition = (label, severity, symbol) => ({ label, severity, symbol });

const SEVERITY_ORDER = ["abnormal", "bad", "uncertain", "off", "normal"];

const LEARNING_CODES = ["relearning", "tuyere-no-plume-yet", "strand-learning"];

const STALE = defineCondition("Stale", "bad", "?");
const NO_READING = defineCondition("No reading", "bad", "?");
const LEARNING = defineCondition("Learning", "uncertain", "…");
const UNCERTAIN = defineCondition("Uncertain", "uncertain", "~");
const IMAGE_DEGRADED = defineCondition("Image degraded", "uncertain", "~");
const OUT_OF_SERVICE = defineCondition("Out of service", "off", "⊘");
const STOPPED = { ...defineCondition("Stopped", "off", "‖"), isPlannedStop: true };
const FLOWING = defineCondition("Flowing", "normal", "");
const GOOD = defineCondition("Good", "normal", "");
const TUYERE_STATE_CONDITIONS = {
  blocked: defineCondition("Blocked", "abnormal", "✕"),
  dark: defineCondition("Dark", "abnormal", "●"),
  off: STOPPED,
};

/** Returns `{label, severity, symbol, alarm}`. Shelving hides the alarm, never the condition. */
export function getCondition(id) {
  const alarms = getSourceAlarms(id);
  const alarm = alarms.find((candidate) => !isSilenced(candidate));
  return { ...classifyStatus(getStatus(id), alarms), alarm };
}

/** The most severe first, and then by the priority of an active alarm. */
export function compareConditions(left, right) {
  const getSeverityRank = ({ severity }) => SEVERITY_ORDER.indexOf(severity);
  const getPriorityRank = ({ alarm }) =>
    alarm?.active ? PRIORITIES.indexOf(alarm.priority) : PRIORITIES.length;
  return (
    getSeverityRank(left) - getSeverityRank(right) || getPriorityRank(left) - getPriorityRank(right)
  );
}

function classifyStatus(status, alarms) {
  if (status.stale) return STALE;
  if (status.in_service === false) return OUT_OF_SERVICE;
  if (status.state in TUYERE_STATE_CONDITIONS) return TUYERE_STATE_CONDITIONS[status.state];
  if (store.sources.get(status.id).type === "strand" && status.suppressed.length) return STOPPED;
  const alarm = alarms.find(({ active, state }) => active && state !== "suppressed");
  // A critical condition, such as an obstruction, can be the cause of the bad reading.
  if (status.quality === "bad" && alarm?.priority !== "critical") return NO_READING;
  if (alarm) return defineCondition(getAlarmLabel(alarm.kind), "abnormal", "!");
  if (
    status.reason_codes.length &&
    status.reason_codes.every((code) => LEARNING_CODES.includes(code))
  )
    return LEARNING;
  if (status.quality !== "good" || status.state === "unknown") return UNCERTAIN;
  if (status.picture_degraded) return IMAGE_DEGRADED;
  return status.state === "flowing" ? FLOWING : GOOD;
}
