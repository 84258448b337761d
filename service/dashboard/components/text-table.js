// A live table of text, updated in place.

import {
  createElement,
  createKeyedList,
  createTable,
  createTableRow,
  setAttributes,
} from "../dom.js";
import { isLive } from "../state/store.js";

/** `render` takes rows of strings, keyed by their first cell. `createKeyCell` can decorate that. */
export function createTextTable(headings, createKeyCell = (key) => key) {
  const [body, placeholder] = [createElement("tbody", {}), createElement("p", { class: "empty" })];
  const table = createTable("text-table", headings, body);
  const createRow = ([key, ...initialCells]) => {
    const node = createTableRow(createKeyCell(key), ...initialCells);
    const update = ([, ...cells]) =>
      cells.forEach((text, index) => setAttributes(node.cells[index + 1], { text }));
    return { node, update };
  };
  const renderRows = createKeyedList(body, ([key]) => key, createRow);
  const render = (rows, emptyText) => {
    renderRows(rows);
    setAttributes(table, { hidden: !rows.length });
    setAttributes(placeholder, {
      hidden: rows.length > 0,
      text: isLive() ? emptyText : "Unknown: the connection is lost.",
    });
  };
  return { nodes: [table, placeholder], render };
}
