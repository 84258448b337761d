// A filtered table of stored records. Its CSV export uses the same filters.

import { buildUrl } from "../api.js";
import {
  createElement,
  createLabel,
  createPanel,
  createSelect,
  createTable,
  setAttributes,
} from "../dom.js";
import { formatCount } from "../format.js";
import { getPreference } from "../preferences.js";
import { Query } from "../state/query.js";
import { createFilterForm, createTimeRangeInputs, getRangeParameters } from "./filter-form.js";

const MAX_DISPLAY_ROW_COUNT = 500;
const MAX_EXPORT_ROW_COUNT = 10_000;

/**
 * `filters` are controls named as the query parameters of `path`. A new `getVersion()` refetches.
 * `archive` is `{path, label, description}` of a second export, filtered by source and time only.
 */
export function createSearchPanel({
  name,
  path,
  title,
  noun,
  filters,
  headings,
  createRow,
  getVersion,
  archive,
}) {
  const rangeInputs = createTimeRangeInputs();
  const exportLink = createElement("a", { class: "button", download: true }, "Export CSV");
  const archiveLink =
    archive &&
    createElement(
      "a",
      { class: "button", download: true, title: archive.description },
      archive.label,
    );
  const form = createFilterForm(
    name,
    filters,
    rangeInputs.node,
    createElement("span", { class: "buttons" }, archiveLink, exportLink),
  );
  const filterNames = filters.map((filter) => filter.querySelector("[name]").name);
  const [query, body] = [new Query(), createElement("tbody", {})];
  const statusText = createElement("span", { class: "muted", role: "status" });
  let [renderedRows, renderedUnit] = [null, null];

  const update = () => {
    const values = form.readValues();
    const range = rangeInputs.readRange();
    const parameters = {
      ...Object.fromEntries(filterNames.map((key) => [key, values.get(key)?.trim()])),
      ...(range.errorMessage ? {} : getRangeParameters(range)),
    };
    if (!range.errorMessage)
      query.refreshResult(
        buildUrl(path, { ...parameters, limit: MAX_DISPLAY_ROW_COUNT }),
        getVersion(),
      );
    const errorMessage = range.errorMessage || query.errorMessage;
    const rows = errorMessage ? null : query.result;
    const href = buildUrl(path, {
      ...parameters,
      limit: MAX_EXPORT_ROW_COUNT,
      format: "csv",
      bom: true,
    });
    setAttributes(exportLink, { href, hidden: Boolean(errorMessage) });
    const { source, start, end } = parameters;
    if (archive)
      setAttributes(archiveLink, {
        href: buildUrl(archive.path, { source, start, end }),
        hidden: Boolean(errorMessage),
      });
    setAttributes(statusText, {
      text: errorMessage || formatResultCount(rows, noun),
      class: errorMessage ? "form-error" : "muted",
    });
    if (rows === renderedRows && renderedUnit === getPreference("unit")) return;
    // An equal result is not rendered again, which would drop the focus and the selection.
    const isEqual =
      renderedUnit === getPreference("unit") &&
      JSON.stringify(rows) === JSON.stringify(renderedRows);
    [renderedRows, renderedUnit] = [rows, getPreference("unit")];
    if (isEqual) return;
    body.replaceChildren(...(rows ?? []).map(createRow));
  };
  const results = createElement(
    "div",
    { class: "scrollable" },
    createTable(`records ${name}`, headings, body),
  );
  return { node: createPanel("", title, statusText, form.node, results), update };
}

export function createTextFilter(label, name, placeholder) {
  return createLabel(
    label,
    createElement("input", { name, type: "search", maxlength: 200, placeholder }),
  );
}

/** `options` holds `[value, text]` pairs. */
export function createSelectFilter(label, name, options) {
  return createLabel(label, createSelect({ name }, [["", "All"], ...options]));
}

function formatResultCount(rows, noun) {
  if (!rows) return "Loading…";
  if (rows.length < MAX_DISPLAY_ROW_COUNT) return formatCount(rows.length, noun);
  const exportCount = MAX_EXPORT_ROW_COUNT.toLocaleString("en");
  return `The newest ${MAX_DISPLAY_ROW_COUNT}. The export holds up to ${exportCount}.`;
}
