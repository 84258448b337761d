// The alarm history and the audit trail.

import { createPriorityBadge } from "../components/indicators.js";
import {
  createSearchPanel,
  createSelectFilter,
  createTextFilter,
} from "../components/search-panel.js";
import { createSourceLabel } from "../components/source-label.js";
import { composeComponents, createElement, createTableRow } from "../dom.js";
import {
  capitaliseText,
  formatCode,
  formatDateTime,
  formatDuration,
  formatEndReason,
} from "../format.js";
import { getViewUrl, parseRoute } from "../router.js";
import { getAlarmLabel } from "../state/alarms.js";
import { getSourceIds, store } from "../state/store.js";

export function createHistoryView() {
  const kindOptions = [...store.alarmDefinitions.values()].map(({ kind, label }) => [kind, label]);
  return createJournalView({
    name: "alarms",
    title: "Alarm history",
    noun: "alarm",
    filters: [
      createTextFilter("Search", "text", "Words of the alarm"),
      createSelectFilter("Alarm", "kind", kindOptions),
    ],
    headings: [
      "Priority",
      "Raised",
      "Duration",
      "Source",
      "Alarm",
      "Message",
      "Acknowledged by",
      "Verdict",
      "Comment",
    ],
    createRow: createAlarmRow,
    archive: getSourceIds("tuyere").length > 0 && {
      path: "/v1/labelled-clips.zip",
      label: "Export clips",
      description: "The clips of the alarms that have a verdict, for this source and time range",
    },
  });
}

export function createAuditView() {
  return createJournalView({
    name: "audit",
    title: "Audit trail",
    noun: "action",
    filters: [createTextFilter("Search", "text", "User, action, detail")],
    headings: ["Time", "User", "Source", "Action", "Detail"],
    createRow: createAuditRow,
  });
}

function createJournalView({ name, filters, ...options }) {
  const sourceOptions = [...store.sources.keys()].map((id) => [id, id]);
  const panel = createSearchPanel({
    ...options,
    name: `${name}-history`,
    path: `/v1/history/${name}`,
    filters: [...filters, createSelectFilter("Source", "source", sourceOptions)],
    getVersion: () => store.alarmVersion,
  });
  const createTab = (view, text) =>
    createElement(
      "a",
      { href: getViewUrl(view), "aria-current": String(view === parseRoute().view) },
      text,
    );
  const tabBar = createElement(
    "nav",
    { class: "tabs", "aria-label": "Records" },
    createTab("history", "Past alarms"),
    createTab("audit", "Audit trail"),
  );
  return composeComponents(createElement("div", { class: "view stack" }, tabBar, panel.node), [
    panel,
  ]);
}

function createAlarmRow(alarm) {
  const badge = createPriorityBadge();
  // A history row does not flash.
  badge.render({ ...alarm, state: "normal" });
  return createTableRow(
    badge.node,
    formatDateTime(alarm.raised),
    alarm.ended ? formatDuration(Date.parse(alarm.ended) - Date.parse(alarm.raised)) : "Active",
    createSourceLabel(alarm.source),
    createElement("a", { href: getViewUrl("alarm", alarm.id) }, getAlarmLabel(alarm.kind)),
    [
      alarm.message,
      formatEndReason(alarm) && createElement("i", {}, ` Ended by: ${formatEndReason(alarm)}.`),
    ],
    alarm.acknowledged_by,
    alarm.verdict && `${capitaliseText(alarm.verdict)} alarm`,
    alarm.comment,
  );
}

function createAuditRow({ time, user, source, action, alarm, detail }) {
  const label = formatCode(action);
  const link = alarm ? createElement("a", { href: getViewUrl("alarm", alarm) }, label) : label;
  return createTableRow(
    formatDateTime(time),
    user,
    source && createSourceLabel(source),
    link,
    detail,
  );
}
