// A form whose values are kept in the route, so that a reload or a bookmark restores them.

import { createElement } from "../dom.js";
import { formatDateTime } from "../format.js";
import { parseRoute, replaceRouteParameters } from "../router.js";

const savedQueries = new Map();

/** `readValues` returns the form's non-empty values as URLSearchParams. */
export function createFilterForm(name, ...controls) {
  const node = createElement(
    "form",
    { class: "filters", role: "search", onsubmit: (event) => event.preventDefault() },
    ...controls,
  );
  let routeQuery = null;
  const restoreValues = (parameters) => {
    node.reset();
    for (const control of node.querySelectorAll("[name]")) {
      if (control.type === "checkbox") {
        if (parameters.size) control.checked = parameters.has(control.name, control.value);
      } else if (parameters.has(control.name)) {
        const value = parameters.get(control.name);
        // A link may name a source that has been removed: its history is still there.
        if (control.options && ![...control.options].some((option) => option.value === value))
          control.add(new Option(value, value));
        control.value = value;
      }
    }
  };
  const readValues = () => {
    const { parameters } = parseRoute();
    if (String(parameters) !== routeQuery)
      restoreValues(parameters.size ? parameters : new URLSearchParams(savedQueries.get(name)));
    const values = new URLSearchParams([...new FormData(node)].filter(([, value]) => value));
    routeQuery = String(values);
    savedQueries.set(name, routeQuery);
    replaceRouteParameters(values);
    return values;
  };
  return { node, readValues };
}

/** From and To, each a date with an optional time. Both ends are inclusive. */
export function createTimeRangeInputs() {
  const [start, end] = [createTimeInput("From", "from"), createTimeInput("To", "to")];
  /** Returns `{startMs, endMs, errorMessage}`. An empty end is null. */
  const readRange = () => {
    const errorMessage = start.getErrorMessage() || end.getErrorMessage();
    const [startMs, endMs] = [start.parseTime("00:00", "00.000"), end.parseTime("23:59", "59.999")];
    const isReversed = endMs !== null && startMs > endMs;
    return {
      startMs,
      endMs,
      errorMessage: errorMessage || (isReversed ? "From is after To." : ""),
    };
  };
  const setRange = (startMs, endMs) => {
    start.setTime(startMs);
    end.setTime(endMs);
  };
  return {
    node: createElement("span", { class: "time-range" }, start.node, end.node),
    readRange,
    setRange,
  };
}

function createTimeInput(label, name) {
  const dateInput = createElement("input", {
    name,
    type: "date",
    min: "1971-01-01",
    max: "8999-12-31",
    "aria-label": `${label} date`,
  });
  const timeInput = createElement("input", {
    name: `${name}_time`,
    type: "time",
    "aria-label": `${label} time`,
  });
  const getErrorMessage = () => {
    if (!dateInput.validity.valid || timeInput.validity.badInput) return `${label} is incomplete.`;
    return timeInput.value && !dateInput.value ? `${label} needs a date.` : "";
  };
  const parseTime = (defaultTime, seconds) =>
    dateInput.value
      ? Date.parse(`${dateInput.value}T${timeInput.value.slice(0, 5) || defaultTime}:${seconds}`)
      : null;
  const setTime = (timeMs) => {
    [dateInput.value, timeInput.value] = formatDateTime(timeMs).slice(0, 16).split(" ");
  };
  const inputs = createElement("span", { class: "button-group" }, dateInput, timeInput);
  return {
    node: createElement("span", { class: "labelled" }, createElement("span", {}, label), inputs),
    getErrorMessage,
    parseTime,
    setTime,
  };
}

export function getRangeParameters({ startMs, endMs }) {
  const formatIso = (timeMs) => (timeMs === null ? null : new Date(timeMs).toJSON());
  return { start: formatIso(startMs), end: formatIso(endMs) };
}
