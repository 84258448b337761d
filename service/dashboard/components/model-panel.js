// A soft sensor's running, candidate and previous models, with promotion and rollback.

import { getSourcePath, postJson } from "../api.js";
import { createElement, createPanel, createPropertyList, setAttributes } from "../dom.js";
import { UNKNOWN } from "../format.js";
import { Query } from "../state/query.js";
import { canOperate, getStatus } from "../state/store.js";
import { formatDifference } from "../units.js";
import { AUDIT_REASON_LABEL, showConfirmDialog } from "./dialog.js";
import { createActionButton, runAction } from "./notice.js";

const POLL_INTERVAL_MS = 5000;

export function createModelPanel(id) {
  const path = `/v1/${getSourcePath("soft-sensor", id)}`;
  const [query, properties] = [new Query(), createPropertyList()];
  let models = null;
  const createSwitchButton = (text, action, modelKey) =>
    createActionButton(text, () => {
      const modelName = models[modelKey];
      const send = async (comment) =>
        (query.result = await postJson(`${path}/${action}`, { comment }));
      showConfirmDialog({
        title: `Switch ${id} to ${modelName}`,
        paragraphs: [`It replaces ${models.running} immediately.`],
        reasonLabel: AUDIT_REASON_LABEL,
        onConfirm: (comment) =>
          runAction({
            description: `switch ${id} to ${modelName}`,
            send: () => send(comment),
            isApplied: () => getStatus(id).model === modelName,
          }),
      });
    });
  const promoteButton = createSwitchButton("Promote…", "promote", "candidate");
  const rollbackButton = createSwitchButton("Roll back…", "rollback", "previous");
  const update = () => {
    models = query.pollResult(`${path}/models`, POLL_INTERVAL_MS);
    const { running, candidate, previous, comparison } = models ?? {};
    const formatError = (rmse) => formatDifference(rmse, getStatus(id).unit).replace("+", "");
    properties.render([
      ["Running", running ?? UNKNOWN],
      ...(previous ? [["Previous", previous]] : []),
      ...(candidate ? [["Candidate", candidate]] : []),
      ...(comparison
        ? [
            ["Running RMSE", formatError(comparison.running_rmse)],
            ["Candidate RMSE", formatError(comparison.candidate_rmse)],
            ["References compared", String(comparison.reference_count)],
          ]
        : []),
    ]);
    setAttributes(promoteButton, { hidden: !candidate, disabled: !canOperate() });
    setAttributes(rollbackButton, { hidden: !previous, disabled: !canOperate() });
  };
  const toolbar = createElement("span", { class: "buttons" }, promoteButton, rollbackButton);
  return { node: createPanel("", "Model", toolbar, properties.node), update };
}
