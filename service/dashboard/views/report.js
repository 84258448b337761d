// The service's shift report for a chosen range, with printing and export.

import { buildUrl } from "../api.js";
import {
  createFilterForm,
  createTimeRangeInputs,
  getRangeParameters,
} from "../components/filter-form.js";
import { createButton, createElement, createPanel, setAttributes } from "../dom.js";
import { getServiceTimeMs } from "../state/clock.js";
import { isLive } from "../state/store.js";

const HOUR_MS = 3_600_000;

export function createReportView() {
  const rangeInputs = createTimeRangeInputs();
  const frame = createElement("iframe", { title: "Shift report", onload: checkResponse });
  const statusText = createElement("span", { class: "form-error", role: "status" });
  const printButton = createButton("Print", () => frame.contentWindow.print());
  const exportLink = createElement("a", { class: "button", download: true }, "Export CSV");
  let [loadedKey, responseError] = [null, ""];

  const selectLastHours = (hourCount) => {
    const nowMs = getServiceTimeMs();
    rangeInputs.setRange(nowMs - hourCount * HOUR_MS + 60_000, nowMs);
    loadedKey = null;
  };
  const moveRange = (direction) => {
    const { startMs, endMs } = rangeInputs.readRange();
    if (!startMs || !endMs) return;
    const offsetMs = direction * (endMs + 1 - startMs);
    rangeInputs.setRange(startMs + offsetMs, endMs + offsetMs);
  };
  const form = createFilterForm(
    "report",
    rangeInputs.node,
    createElement(
      "span",
      { class: "button-group" },
      createButton("Earlier", () => moveRange(-1)),
      createButton("Later", () => moveRange(1)),
    ),
    createElement(
      "span",
      { class: "buttons" },
      [8, 12, 24].map((hourCount) =>
        createButton(`Last ${hourCount} h`, () => selectLastHours(hourCount)),
      ),
    ),
    createElement("span", { class: "buttons" }, printButton, exportLink),
  );

  // An error response is JSON, and a network failure leaves an inaccessible document.
  function checkResponse() {
    const content = frame.contentDocument;
    if (!content) responseError = "The report could not be loaded.";
    else if (content.contentType === "application/json")
      responseError = JSON.parse(content.querySelector("pre").textContent).detail;
    else responseError = content.contentType === "text/html" ? "" : content.body.textContent;
  }

  let isInitialised = false;
  const update = () => {
    if (!form.readValues().size && !isInitialised) selectLastHours(8);
    isInitialised = true;
    const range = rangeInputs.readRange();
    const rangeError =
      range.errorMessage || (range.startMs && range.endMs ? "" : "Enter From and To.");
    const errorMessage = rangeError || responseError;
    setAttributes(statusText, { text: errorMessage });
    setAttributes(frame, { hidden: Boolean(errorMessage) });
    setAttributes(printButton, { disabled: Boolean(errorMessage) });
    setAttributes(exportLink, { hidden: Boolean(errorMessage) });
    if (responseError && !isLive()) loadedKey = null;
    if (rangeError || !isLive() || !frame.contentWindow) return;
    // The service's range excludes its end.
    const parameters = {
      ...getRangeParameters({ ...range, endMs: range.endMs + 1 }),
      timezone: Intl.DateTimeFormat().resolvedOptions().timeZone,
    };
    const url = buildUrl("/v1/reports/shift", parameters);
    if (url === loadedKey) return;
    loadedKey = url;
    setAttributes(exportLink, { href: `${url}&format=csv&bom=true` });
    // Setting `src` would add a browser history entry.
    frame.contentWindow.location.replace(`${url}&format=html`);
  };
  const panel = createPanel("report", "Shift report", statusText, form.node, frame);
  return { node: createElement("div", { class: "view" }, panel), update };
}
