// The page header: connection status, clock, unit, sound and user.

import { sendRequest } from "../api.js";
import { composeComponents, createButton, createElement, getNodes, setAttributes } from "../dom.js";
import { formatCount, formatDuration, formatTimeOfDay } from "../format.js";
import { getPreference, setPreference } from "../preferences.js";
import { getViewUrl } from "../router.js";
import { getAlarmGroups, isUnacknowledged } from "../state/alarms.js";
import { listAttentionItems } from "../state/attention.js";
import { getServiceTimeMs } from "../state/clock.js";
import { reconnectStream } from "../state/connection.js";
import { isLive, store } from "../state/store.js";
import { createAudibleAlarm } from "./audible-alarm.js";
import { createSimulatedLabel } from "./indicators.js";
import { runAction } from "./notice.js";

const INITIAL_CONNECT_TIMEOUT_MS = 3000;

export function createHeader(toolbar, banner) {
  const components = [
    createSimulatedNotice(),
    createAttentionLink(),
    createUnitSelector(),
    createAudibleAlarm(),
    createUserControl(),
    createConnectionStatus(banner),
  ];
  toolbar.append(...getNodes(components));
  return composeComponents(toolbar, components);
}

function createSimulatedNotice() {
  const node = createSimulatedLabel();
  const update = () => {
    const ids = [...store.sources].filter(([, { status }]) => status.simulated).map(([id]) => id);
    const text = ids.length === store.sources.size ? "Simulated" : `${ids.length} simulated`;
    setAttributes(node, { text, title: ids.join(", "), hidden: !ids.length });
  };
  return { node, update };
}

function createAttentionLink() {
  const node = createElement("a", { class: "status-label", href: getViewUrl("service") });
  const update = () => {
    const items = listAttentionItems();
    const hasServiceProblem = items.some(({ sourceId }) => sourceId === null);
    setAttributes(node, {
      text: `Attention: ${items.length}`,
      hidden: !items.length,
      "data-severity": hasServiceProblem ? "bad" : "off",
    });
  };
  return { node, update };
}

function createUnitSelector() {
  const buttons = ["°C", "K"].map((unit) => createButton(unit, () => setPreference("unit", unit)));
  const node = createElement(
    "span",
    { class: "button-group", role: "group", "aria-label": "Unit" },
    buttons,
  );
  const update = () => {
    for (const button of buttons)
      setAttributes(button, {
        "aria-pressed": String(button.textContent === getPreference("unit")),
      });
  };
  return { node, update };
}

function createUserControl() {
  const nameText = createElement("span", { class: "user" });
  const signOutButton = createButton("Sign out", () =>
    runAction({ description: "sign out", send: deleteSession }),
  );
  const node = createElement("span", { class: "buttons" }, nameText, signOutButton);
  const update = () => {
    const { user, needsToken } = store;
    const isSignedIn = Boolean(user) && !needsToken && user.name !== "local";
    const suffix = isSignedIn && !user.roles.includes("operator") ? " (view only)" : "";
    setAttributes(node, { hidden: !isSignedIn });
    setAttributes(nameText, { text: isSignedIn ? user.name + suffix : "" });
  };
  return { node, update };
}

/** Also updates the disconnection banner and the document title. */
function createConnectionStatus(banner) {
  const node = createElement("span", { class: "connection-status" });
  // The elapsed time is hidden from screen readers, which would announce it every second.
  const [heading, detail, elapsed] = [
    createElement("b", {}),
    createElement("span", {}),
    createElement("span", { "aria-hidden": "true" }),
  ];
  banner.append(heading, detail, elapsed);
  let lastLiveMs = null;

  const update = () => {
    const isConnected = isLive();
    if (isConnected) lastLiveMs = getServiceTimeMs();
    const hasTimedOut = !store.needsToken && performance.now() > INITIAL_CONNECT_TIMEOUT_MS;
    const isDisconnected = !isConnected && (lastLiveMs !== null || hasTimedOut);
    setAttributes(node, { text: isConnected ? `Live ${formatTimeOfDay(lastLiveMs)}` : "Not live" });
    setAttributes(document.body, { "data-disconnected": isDisconnected });
    const texts = isDisconnected ? describeDisconnection(lastLiveMs) : ["", "", ""];
    [heading, detail, elapsed].forEach((element, index) =>
      setAttributes(element, { text: texts[index] }),
    );

    const newCount = getAlarmGroups().filter(([alarm]) => isUnacknowledged(alarm)).length;
    const alarmPrefix = newCount ? `${formatCount(newCount, "new alarm")} · ` : "";
    const title = `${isDisconnected ? "NOT LIVE · " : alarmPrefix}Steelsight`;
    if (document.title !== title) document.title = title;
  };
  return { node, update };
}

function describeDisconnection(lastLiveMs) {
  const elapsed = formatDuration(getServiceTimeMs() - lastLiveMs);
  return [
    store.needsToken ? "Signed out" : "Connection lost",
    `No value is current, and new alarms are not shown. ${store.connectionError}`,
    lastLiveMs === null ? "" : `Since ${formatTimeOfDay(lastLiveMs)} (${elapsed})`,
  ];
}

async function deleteSession() {
  await sendRequest("/v1/session", { method: "DELETE" });
  store.needsToken = true;
  reconnectStream();
}
