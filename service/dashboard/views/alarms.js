// All listed alarms. The order ignores acknowledgement, so that rows do not move under the pointer.

import { acknowledgeAlarms, createAlarmTable } from "../components/alarm-table.js";
import { createActionButton } from "../components/notice.js";
import { createElement, createPanel, setAttributes } from "../dom.js";
import { getAlarmGroups, isSilenced, isUnacknowledged } from "../state/alarms.js";
import { canOperate, isLive } from "../state/store.js";

export function createAlarmsView() {
  // Only rendered alarms: one that arrived after the last render must not be acknowledged.
  let unacknowledged = [];
  const acknowledgeAllButton = createActionButton("Acknowledge all", () =>
    acknowledgeAlarms(unacknowledged),
  );
  const currentSection = createSection("Current alarms", acknowledgeAllButton, "No alarms.");
  const silencedSection = createSection("Shelved, suppressed and out of service", null, "None.");
  const update = () => {
    const groups = getAlarmGroups();
    unacknowledged = groups.flat().filter(isUnacknowledged);
    currentSection.render(groups.filter(([alarm]) => !isSilenced(alarm)));
    silencedSection.render(groups.filter(([alarm]) => isSilenced(alarm)));
    setAttributes(acknowledgeAllButton, {
      hidden: unacknowledged.length < 2,
      disabled: !canOperate(),
    });
  };
  const node = createElement(
    "div",
    { class: "view panel-list" },
    currentSection.node,
    silencedSection.node,
  );
  return { node, update };
}

function createSection(title, toolbar, emptyText) {
  const [table, placeholder] = [createAlarmTable(), createElement("p", { class: "empty" })];
  const render = (groups) => {
    table.render(groups);
    setAttributes(table.node, { hidden: !groups.length });
    setAttributes(placeholder, {
      hidden: groups.length > 0,
      text: isLive() ? emptyText : "Unknown: the connection is lost.",
    });
  };
  return { node: createPanel("", title, toolbar, table.node, placeholder), render };
}
