// One alarm: its details, advice, actions, clip, trend and audit trail.

import { buildUrl } from "../api.js";
import { createAlarmActions } from "../components/alarm-actions.js";
import { describeAlarmGroup, formatAlarmState } from "../components/alarm-table.js";
import { createCameraImage } from "../components/camera-image.js";
import { createClipPlayer } from "../components/clip-player.js";
import { createPriorityBadge, createStatusIndicator } from "../components/indicators.js";
import { createNotFound } from "../components/outlet.js";
import { createExportButton } from "../components/trend-export.js";
import { createTrend } from "../components/trend.js";
import {
  createElement,
  createKeyedList,
  createPanel,
  createPropertyList,
  createTable,
  createTableRow,
  setAttributes,
} from "../dom.js";
import {
  ALARM_STATE_LABELS,
  UNKNOWN,
  capitaliseText,
  formatCode,
  formatDateTime,
  formatDuration,
  formatEndReason,
} from "../format.js";
import { getSourceUrl, parseRoute } from "../router.js";
import { getAlarmDefinition, getAlarmGroups } from "../state/alarms.js";
import { getServiceTimeMs } from "../state/clock.js";
import { Query } from "../state/query.js";
import { findLinkedSensorId, getStatus, isLive, store } from "../state/store.js";

export function createAlarmView() {
  const node = createElement("div", { class: "view single-cell" });
  const renderAlarm = createKeyedList(node, (id) => id, createAlarmLoader);
  return { node, update: () => renderAlarm([parseRoute().id]) };
}

/** A listed alarm is read from the store, and any other from the API. */
function createAlarmLoader(id) {
  const query = new Query();
  const node = createElement("div", { class: "single-cell" });
  let alarms = null;
  const createContent = (state) => {
    if (state === "missing") return createNotFound("alarm", id);
    if (state === "loading") {
      const placeholder = createElement("p", { class: "empty" });
      return {
        node: placeholder,
        update: () => setAttributes(placeholder, { text: query.errorMessage || "Loading…" }),
      };
    }
    const detail = createAlarmDetail(alarms[0]);
    return { node: detail.node, update: () => detail.render(alarms) };
  };
  const renderContent = createKeyedList(node, (state) => state, createContent);
  const update = () => {
    const group = getAlarmGroups().find((members) => members.some((alarm) => alarm.id === id));
    if (group) [query.result, query.error] = [null, null];
    else query.refreshResult(`/v1/alarms/${encodeURIComponent(id)}`, store.alarmVersion);
    // Without either, the last known alarm is kept, so that the live components keep updating.
    if (group) alarms = group.toSorted((left, right) => (right.id === id) - (left.id === id));
    else if (query.result) alarms = [query.result];
    if (query.error?.status === 404) renderContent(["missing"]);
    else if (!alarms) renderContent(["loading"]);
    // The detail is rebuilt when a reload of the plant file adds or removes a source that it shows.
    else renderContent([`detail ${getRelatedSourceIds(alarms[0].source)}`]);
  };
  return { node, update };
}

function getRelatedSourceIds(id) {
  const ids = [id, getStatus(id).strand, findLinkedSensorId(id)];
  return ids.filter((candidate) => store.sources.has(candidate));
}

function createAlarmDetail(initialAlarm) {
  const { id, source, kind, raised } = initialAlarm;
  const type = store.sources.get(source)?.type;
  const { label, advice } = getAlarmDefinition(kind);
  const [badge, titleText] = [createPriorityBadge(), createElement("span", {})];
  const [messageText, properties] = [
    createElement("p", { class: "message" }),
    createPropertyList(),
  ];
  let actionCount = 0;
  const actions = createAlarmActions(() => (actionCount += 1));
  const auditTable = createAuditTable(id);
  // A linked soft sensor's alarm uses its strand's trend, which has both values.
  const trendId = store.sources.has(getStatus(source).strand) ? getStatus(source).strand : source;
  const trend = type && createTrend(trendId, { eventMs: Date.parse(raised) });
  const clip = (type === "tuyere" || initialAlarm.clip) && createClipPlayer(initialAlarm);
  const image = type === "tuyere" && createCameraImage(source, 500);
  const indicator = type && createStatusIndicator(source);
  const sourceLink =
    type &&
    createElement("a", { class: "button", href: getSourceUrl(type, source) }, `Go to ${source}`);
  const adviceText = createElement("p", { class: "advice" }, advice);
  const details = createElement(
    "div",
    { class: "stack" },
    createPanel(
      "",
      [badge.node, titleText],
      sourceLink,
      messageText,
      adviceText,
      properties.node,
      actions.node,
    ),
    createPanel(
      "",
      "Audit trail",
      null,
      createElement("div", { class: "scrollable" }, auditTable.node),
    ),
  );
  const media = createElement(
    "div",
    { class: "alarm-media" },
    clip && createPanel("", "Clip", clip.downloadLink, clip.node),
    image && createPanel("", [`${source} now`, indicator.node], null, image.node),
    trend &&
      createPanel(
        "trend-panel",
        `${trendId} around the alarm`,
        createExportButton(trend.getSelection),
        trend.node,
      ),
  );
  const render = (group) => {
    const [alarm] = group;
    const { sourceName, message } = describeAlarmGroup(group);
    badge.render(alarm);
    setAttributes(titleText, { text: `${sourceName}: ${label}` });
    setAttributes(messageText, { text: message });
    properties.render(getAlarmProperties(alarm));
    actions.render(group);
    auditTable.render(`${store.alarmVersion} ${actionCount}`);
    if (clip) clip.render(alarm);
    for (const component of [trend, image, indicator]) if (component) component.update();
  };
  return { node: createElement("div", { class: "alarm-detail" }, details, media), render };
}

function getAlarmProperties(alarm) {
  const { priority, raised, ended, acknowledged, acknowledged_by, shelved_until } = alarm;
  const activeText =
    store.alarms.has(alarm.id) && isLive()
      ? `No: active for ${formatDuration(getServiceTimeMs() - Date.parse(raised))}`
      : UNKNOWN;
  return [
    ["State", alarm.state === "shelved" ? ALARM_STATE_LABELS.shelved : formatAlarmState(alarm)],
    ...(shelved_until ? [["Shelved until", formatDateTime(shelved_until)]] : []),
    ["Priority", capitaliseText(priority)],
    ["Raised", formatDateTime(raised)],
    ["Ended", ended ? formatDateTime(ended) : activeText],
    ...(formatEndReason(alarm) ? [["Ended by", formatEndReason(alarm)]] : []),
    ["Acknowledged", acknowledged ? `${formatDateTime(acknowledged)} by ${acknowledged_by}` : "No"],
  ];
}

function createAuditTable(id) {
  const [query, body] = [new Query(), createElement("tbody", {})];
  const createRow = ({ time, user, action, detail }) => ({
    node: createTableRow(formatDateTime(time), user, formatCode(action), detail),
  });
  const renderRows = createKeyedList(body, (entry) => JSON.stringify(entry), createRow);
  const render = (version) => {
    query.refreshResult(buildUrl("/v1/history/audit", { alarm: id }), version);
    renderRows(query.result ?? []);
  };
  return { node: createTable("audit", ["Time", "User", "Action", "Detail"], body), render };
}
