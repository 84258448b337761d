// Maintenance actions on a camera, each behind a confirmation dialog.

import { getSourcePath, postJson } from "../api.js";
import { createElement, setAttributes } from "../dom.js";
import { capitaliseText } from "../format.js";
import { getViewUrl } from "../router.js";
import { canOperate, getStatus } from "../state/store.js";
import { AUDIT_REASON_LABEL, showConfirmDialog } from "./dialog.js";
import { createActionButton, runAction } from "./notice.js";
import { createRelearnButton } from "./relearn.js";

export function createMaintenanceButtons(type, id) {
  const postAction = (action, body) => postJson(`/v1/${getSourcePath(type, id)}/${action}`, body);

  const confirmServiceChange = (isInService, title, description) =>
    showConfirmDialog({
      title: capitaliseText(title),
      paragraphs: [description],
      reasonLabel: AUDIT_REASON_LABEL,
      onConfirm: (comment) =>
        runAction({
          description: title,
          send: () => postAction(isInService ? "in-service" : "out-of-service", { comment }),
          isApplied: () => getStatus(id).in_service === isInService,
        }),
    });

  const relearnButton = createRelearnButton(type, id);
  const disableButton = createActionButton("Take out of service…", () =>
    confirmServiceChange(
      false,
      `take ${id} out of service`,
      "It publishes no values and raises no alarms until it is returned to service.",
    ),
  );
  const enableButton = createActionButton("Return to service…", () =>
    confirmServiceChange(
      true,
      `return ${id} to service`,
      "Its values and alarms resume immediately.",
    ),
  );
  const layoutLink = createElement(
    "a",
    { class: "button", href: getViewUrl("layout", id) },
    "Layout",
  );
  const update = () => {
    const [isInService, disabled] = [getStatus(id).in_service, !canOperate()];
    setAttributes(relearnButton, { disabled });
    setAttributes(disableButton, { disabled, hidden: !isInService });
    setAttributes(enableButton, { disabled, hidden: isInService });
  };
  const node = createElement(
    "span",
    { class: "buttons" },
    relearnButton,
    disableButton,
    enableButton,
    layoutLink,
  );
  return { node, update };
}
