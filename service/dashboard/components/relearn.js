// Relearning a source's baseline, with the explicit override that an active alarm requires.

import { buildUrl, fetchJson, getSourcePath, postJson } from "../api.js";
import { getAlarmDefinition, getAlarmLabel, getSourceAlarms } from "../state/alarms.js";
import { getServiceTimeMs } from "../state/clock.js";
import { AUDIT_REASON_LABEL, showConfirmDialog } from "./dialog.js";
import { createActionButton, runAction } from "./notice.js";

const DESCRIPTIONS = {
  tuyere: "This discards the plume baseline and learns a new one. Coal must be flowing normally.",
  strand: "This discards the mist, emissivity and window baselines. Clean the window first.",
  "soft-sensor": "This takes the present offset between the camera and the model as normal.",
};
const OVERRIDE_WARNING =
  "An override ends the alarm without a measurement, and learns the present state as normal. " +
  "Use it only after you have checked that the present state is normal.";

export function createRelearnButton(type, id) {
  const requestRelearn = (body) => {
    const start = new Date(getServiceTimeMs() - 1000).toISOString();
    const auditUrl = buildUrl("/v1/history/audit", { source: id, start });
    return runAction({
      description: `relearn ${id}`,
      send: () =>
        postJson(`/v1/${getSourcePath(type, id)}/relearn`, body).catch((error) => {
          if (error.status !== 409 || body.override) throw error;
          const message = describeConflict(id) || error.message;
          confirmOverride(message);
          throw Object.assign(error, { message });
        }),
      isApplied: async () =>
        (await fetchJson(auditUrl)).some(({ action }) => action.startsWith("relearn")),
      confirmation: `${id} has discarded its baseline, and learns a new one.`,
    });
  };
  const confirmOverride = (conflictMessage) =>
    showConfirmDialog({
      title: `Override the alarm and relearn ${id}`,
      paragraphs: [conflictMessage, OVERRIDE_WARNING],
      reasonLabel: "Reason for the override (required)",
      isReasonRequired: true,
      onConfirm: (comment) => requestRelearn({ comment, override: true }),
    });
  return createActionButton("Relearn…", () =>
    showConfirmDialog({
      title: `Relearn ${id}`,
      paragraphs: [DESCRIPTIONS[type]],
      reasonLabel: AUDIT_REASON_LABEL,
      onConfirm: (comment) => requestRelearn({ comment }),
    }),
  );
}

function describeConflict(id) {
  const labels = getSourceAlarms(id)
    .filter(({ kind, active }) => active && getAlarmDefinition(kind).blocks_relearn)
    .map(({ kind }) => getAlarmLabel(kind));
  return labels.length ? `${id} has an active alarm: ${labels.join(", ")}.` : "";
}
