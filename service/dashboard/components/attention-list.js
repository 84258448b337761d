// The table of everything that needs attention.

import {
  createElement,
  createKeyedList,
  createTable,
  createTableRow,
  setAttributes,
} from "../dom.js";
import { getSourceUrl } from "../router.js";
import { listAttentionItems } from "../state/attention.js";
import { isLive, store } from "../state/store.js";
import { createStatusIndicator } from "./indicators.js";

export function createAttentionList() {
  const [body, placeholder] = [createElement("tbody", {}), createElement("p", { class: "empty" })];
  const table = createTable("records attention", ["Source", "Condition", "Reason"], body);
  const renderRows = createKeyedList(body, ({ key }) => key, createAttentionRow);
  const update = () => {
    const items = listAttentionItems();
    renderRows(items);
    setAttributes(table, { hidden: !items.length });
    setAttributes(placeholder, {
      hidden: items.length > 0,
      text: isLive() ? "Nothing." : "Unknown: the connection is lost.",
    });
  };
  return { node: createElement("div", {}, table, placeholder), update };
}

function createAttentionRow({ sourceId, reason }) {
  if (sourceId === null) {
    const label = createElement(
      "span",
      { class: "status-label", "data-severity": "bad" },
      "! Problem",
    );
    return { node: createTableRow("Service", label, reason) };
  }
  const href = getSourceUrl(store.sources.get(sourceId).type, sourceId);
  const [indicator, reasonText] = [createStatusIndicator(sourceId), createElement("span", {})];
  const update = (item) => {
    indicator.update();
    setAttributes(reasonText, { text: item.reason });
  };
  return {
    node: createTableRow(createElement("a", { href }, sourceId), indicator.node, reasonText),
    update,
  };
}
