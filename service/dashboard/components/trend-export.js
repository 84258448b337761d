// Saves trends as one CSV table, in the display unit.

import { createElement } from "../dom.js";
import { formatDateTime, formatFileTime } from "../format.js";
import { getQuantityScale } from "../state/quantities.js";
import { fetchHistoryRows } from "../state/time-series.js";
import { createActionButton, runAction } from "./notice.js";

const MAX_ROW_COUNT = 10_000;
// Excel reads a CSV as UTF-8 only if it starts with a byte order mark.
const BYTE_ORDER_MARK = "\ufeff";

/** `getSelection` returns `{ids, quantities, startMs, endMs}`; the sources share one type. */
export function createExportButton(getSelection) {
  return createActionButton("Export CSV", () =>
    runAction({ description: "export the trend", send: () => exportTrends(getSelection()) }),
  );
}

async function exportTrends({ ids, quantities, startMs, endMs }) {
  const stepS = Math.ceil((endMs - startMs) / MAX_ROW_COUNT / 1000);
  const header = ["Time (UTC)", "Local time"];
  const columnGroups = [];
  // Sequential, so that operator actions find a free connection.
  for (const id of ids) {
    const rows = await fetchHistoryRows(
      id,
      quantities.map(({ key }) => key),
      startMs - (startMs % 1000),
      endMs,
      stepS,
    );
    const scales = quantities.map((quantity) => getQuantityScale(quantity, id));
    const getCells = (row) => [
      ...quantities.map(({ key }, index) =>
        row?.quality === "bad" ? null : scales[index].convert(row?.[key]),
      ),
      row?.quality,
    ];
    const formatHeading = ({ label }, index) =>
      `${id} ${label} (${scales[index].unit})`.replace(" ()", "");
    header.push(...quantities.map(formatHeading), `${id} quality`);
    columnGroups.push({ rowsByTime: new Map(rows.map((row) => [row.timeMs, row])), getCells });
  }
  const timesMs = new Set(columnGroups.flatMap(({ rowsByTime }) => [...rowsByTime.keys()]));
  const rows = [...timesMs]
    .sort((left, right) => left - right)
    .map((timeMs) => [
      new Date(timeMs).toISOString(),
      formatDateTime(timeMs),
      ...columnGroups.flatMap(({ rowsByTime, getCells }) => getCells(rowsByTime.get(timeMs))),
    ]);
  const subject = ids.length > 4 ? `${ids.length}-sources` : ids.join("_");
  saveCsv(
    `steelsight-trend_${subject}_${formatFileTime(startMs)}_to_${formatFileTime(endMs)}.csv`,
    [header, ...rows],
  );
}

function formatCell(value) {
  if (typeof value === "number") return String(Number(value.toPrecision(7)));
  // The apostrophe keeps a spreadsheet from evaluating the text as a formula.
  const text = (value ?? "").replace(/^(?=\s*[=+\-@])/, "'");
  return /[",;\r\n\t]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

function saveCsv(fileName, rows) {
  const lines = rows.map((row) => `${row.map(formatCell).join(",")}\r\n`);
  const href = URL.createObjectURL(new Blob([BYTE_ORDER_MARK, ...lines], { type: "text/csv" }));
  createElement("a", { href, download: fileName }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
