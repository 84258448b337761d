// Everything that needs attention, the plant file, the workers and the process signals.

import { createAttentionList } from "../components/attention-list.js";
import { createConfigPanel } from "../components/config-reload.js";
import { createTextTable } from "../components/text-table.js";
import { composeComponents, createElement, createPanel } from "../dom.js";
import { UNKNOWN, capitaliseText, formatNumber } from "../format.js";
import { Query } from "../state/query.js";
import { isLive, store } from "../state/store.js";

const SIGNAL_POLL_INTERVAL_MS = 2000;

export function createServiceView() {
  const [attentionList, configPanel] = [createAttentionList(), createConfigPanel()];
  const workerTable = createTextTable(["Worker", "State", "Device", "Restarts", "Cameras"]);
  const signalTable = createTextTable([
    "Signal",
    "Value",
    "Quality",
    "Age",
    "Used by the plant file",
  ]);
  const signalQuery = new Query();
  const update = () => {
    const workers = isLive() ? store.health.workers : [];
    workerTable.render(workers.map(getWorkerCells), "This plant has no cameras.");
    const signals = signalQuery.pollResult("/v1/signals", SIGNAL_POLL_INTERVAL_MS) ?? [];
    signalTable.render(
      signals.map(getSignalCells),
      signalQuery.errorMessage || "No signals received.",
    );
  };
  const referenceLink = createElement(
    "a",
    { class: "button", href: "/docs", target: "_blank" },
    "API reference",
  );
  const node = createElement(
    "div",
    { class: "view panel-list" },
    createPanel("", "Needs attention", null, attentionList.node),
    configPanel.node,
    createPanel("", "Workers", referenceLink, workerTable.nodes),
    createPanel("", "Process signals", null, signalTable.nodes),
  );
  return composeComponents(node, [attentionList, configPanel, { update }]);
}

function getWorkerCells({ name, running, device, restarts, cameras }) {
  return [
    name,
    running ? "Running" : "? Down",
    device?.toUpperCase() ?? UNKNOWN,
    String(restarts),
    cameras.join(", "),
  ];
}

function getSignalCells({ name, value, quality, reason, age_s, used }) {
  const valueText = typeof value === "number" ? String(Number(value.toPrecision(6))) : value;
  const symbol = quality === "bad" ? "?" : "~";
  return [
    name,
    quality === "bad" ? UNKNOWN : (valueText ?? UNKNOWN),
    quality === "good" ? "Good" : `${symbol} ${capitaliseText(reason || quality)}`,
    formatNumber(age_s, "s", 1),
    used ? "Yes" : "No",
  ];
}
