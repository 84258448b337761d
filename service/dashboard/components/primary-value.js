// The primary value of a strand or a soft sensor, with its interval.

import { createElement, setAttributes } from "../dom.js";
import { formatNumber, getDecimalCount } from "../format.js";
import { getStatus, store } from "../state/store.js";
import { formatTemperature, getDisplayScale } from "../units.js";

const FORMATTERS = { strand: formatStrandValue, "soft-sensor": formatSoftSensorValue };

export function createPrimaryValue(id) {
  const [valueText, intervalText] = [createElement("b", {}), createElement("span", {})];
  const update = () => {
    setAttributes(valueText, { text: formatPrimaryValue(id) });
    setAttributes(intervalText, { text: formatValueAndInterval(id).interval });
  };
  return { node: createElement("p", { class: "primary-value" }, valueText, intervalText), update };
}

export function formatPrimaryValue(id) {
  return (getStatus(id).quality === "uncertain" ? "~ " : "") + formatValueAndInterval(id).value;
}

function formatValueAndInterval(id) {
  return FORMATTERS[store.sources.get(id).type](getStatus(id));
}

// Always the camera's value: the soft sensor's prediction is displayed separately.
export function formatStrandValue({ surface_k, uncertainty_k }) {
  const { unit } = getDisplayScale("K");
  const interval = uncertainty_k == null ? "" : `± ${formatNumber(uncertainty_k, unit, 1)}`;
  return { value: formatTemperature(surface_k), interval };
}

function formatSoftSensorValue({ prediction, low, high, unit }) {
  const scale = getDisplayScale(unit);
  const decimals = scale.isTemperature && high - low > 2 ? 0 : getDecimalCount((high - low) / 4);
  const formatValue = (value, suffix) => formatNumber(scale.convert(value), suffix, decimals);
  const interval = prediction == null ? "" : `${formatValue(low)} to ${formatValue(high)}`;
  return { value: formatValue(prediction, scale.unit), interval };
}
