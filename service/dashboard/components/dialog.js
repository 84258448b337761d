// The modal dialog that confirms an operator's action.

import { createElement, createLabel } from "../dom.js";
import { createActionButton } from "./notice.js";

export const AUDIT_REASON_LABEL = "Reason, for the audit trail";

/** With `reasonLabel`, it has a text input, whose value `onConfirm` receives. */
export function showConfirmDialog({ title, paragraphs, reasonLabel, isReasonRequired, onConfirm }) {
  const reasonInput = createElement("input", {
    maxlength: 2000,
    required: isReasonRequired,
    pattern: isReasonRequired && ".*\\S.*",
  });
  const confirmButton = createActionButton(title, null, { type: "submit", class: "primary" });
  const form = createElement(
    "form",
    { method: "dialog", onsubmit: () => onConfirm(reasonInput.value.trim()) },
    createElement("h2", {}, `${title}?`),
    paragraphs.map((text) => createElement("p", {}, text)),
    reasonLabel && createLabel(reasonLabel, reasonInput),
    createElement(
      "span",
      { class: "buttons" },
      confirmButton,
      createActionButton("Cancel", () => dialog.close()),
    ),
  );
  const dialog = createElement(
    "dialog",
    { "aria-label": title, onclose: () => dialog.remove() },
    form,
  );
  document.body.append(dialog);
  dialog.showModal();
}
