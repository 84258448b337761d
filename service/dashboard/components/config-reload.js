// The plant file's state, and the button that reloads it.

import { fetchJson } from "../api.js";
import { createElement, createPanel, createPropertyList, setAttributes } from "../dom.js";
import { refreshHealth, refreshSources } from "../state/connection.js";
import { canOperate, isLive, store } from "../state/store.js";
import { showConfirmDialog } from "./dialog.js";
import { createActionButton, runAction } from "./notice.js";

const RESULT_LABELS = {
  added: "Added",
  changed: "Changed",
  removed: "Removed",
  settings: "Settings applied",
  restart_required: "Not applied until a restart",
};

export function createConfigPanel() {
  const [stateText, properties] = [createElement("p", {}), createPropertyList()];
  const sendReload = async () => {
    properties.render([]);
    const result = await fetchJson("/v1/config/reload", { method: "POST", timeoutMs: 60_000 });
    const entries = Object.entries(RESULT_LABELS)
      .filter(([key]) => result[key]?.length)
      .map(([key, label]) => [label, result[key].join(", ")]);
    properties.render(entries.length ? entries : [["Result", "No change"]]);
    refreshHealth().catch(() => {});
    refreshSources();
  };
  const reloadButton = createActionButton("Reload…", () =>
    showConfirmDialog({
      title: "Reload the plant file",
      paragraphs: ["Only the sources that changed are restarted. An invalid file changes nothing."],
      onConfirm: () => runAction({ description: "reload the plant file", send: sendReload }),
    }),
  );
  const update = () => {
    const isChanged = isLive() && store.health.config_changed;
    const text = isChanged
      ? "The file differs from the running configuration."
      : "The file matches the running configuration.";
    setAttributes(stateText, {
      text: isLive() ? text : "Unknown: the connection is lost.",
      class: isChanged ? "reason" : "muted",
    });
    setAttributes(reloadButton, { disabled: !canOperate() });
  };
  return { node: createPanel("", "Plant file", reloadButton, stateText, properties.node), update };
}
