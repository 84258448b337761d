// The most urgent alarms, in the footer of every view and in an ARIA live region.

import { createElement, setAttributes } from "../dom.js";
import { formatCount } from "../format.js";
import { getViewUrl } from "../router.js";
import {
  compareByUrgency,
  getAlarmGroups,
  getAlarmLabel,
  getGroupSourceIds,
  isSilenced,
  isUnacknowledged,
} from "../state/alarms.js";
import { isLive } from "../state/store.js";
import { createAlarmTable } from "./alarm-table.js";

const MAX_ROW_COUNT = 3;

export function createAlarmFooter(footer, liveRegion) {
  const table = createAlarmTable();
  const [heading, detail, silencedText] = [
    createElement("b", {}),
    createElement("span", {}),
    createElement("span", {}),
  ];
  const overflowText = createElement("span", {});
  const summary = createElement(
    "a",
    { class: "summary", href: getViewUrl("alarms") },
    heading,
    detail,
    overflowText,
    silencedText,
  );
  footer.append(summary, createElement("div", {}, table.node));
  let announcedIds = new Set();

  const update = () => {
    const allGroups = getAlarmGroups(compareByUrgency);
    const groups = allGroups.filter(([alarm]) => !isSilenced(alarm));
    const unacknowledged = groups.filter(([alarm]) => isUnacknowledged(alarm));
    const silencedCount = allGroups.length - groups.length;
    const overflowCount = groups.length - MAX_ROW_COUNT;
    table.render(groups.slice(0, MAX_ROW_COUNT));
    setAttributes(summary, { "data-severity": isLive() ? "normal" : "bad" });
    if (isLive()) {
      setAttributes(heading, {
        text: groups.length ? formatCount(groups.length, "alarm") : "No alarms",
      });
      setAttributes(detail, {
        text: unacknowledged.length ? `${unacknowledged.length} unacknowledged` : "",
      });
    } else {
      setAttributes(heading, { text: "Alarms unknown" });
      setAttributes(detail, { text: groups.length ? "Last known shown" : "" });
    }
    setAttributes(overflowText, {
      text: overflowCount > 0 ? `${overflowCount} more not shown` : "",
    });
    setAttributes(silencedText, {
      text: silencedCount ? `${silencedCount} shelved or suppressed` : "",
    });

    const newGroups = unacknowledged.filter(([alarm]) => !announcedIds.has(alarm.id));
    if (newGroups.length)
      liveRegion.textContent = newGroups.slice(0, MAX_ROW_COUNT).map(formatAnnouncement).join(" ");
    announcedIds = new Set(unacknowledged.flat().map((alarm) => alarm.id));
  };
  return { update };
}

function formatAnnouncement(group) {
  return `Alarm: ${getGroupSourceIds(group).join(", ")}, ${getAlarmLabel(group[0].kind)}.`;
}
