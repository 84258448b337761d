// Converts temperatures from the API's units to the user's display unit.

import { formatNumber, getDecimalCount } from "./format.js";
import { getPreference } from "./preferences.js";

const ZERO_CELSIUS_K = 273.15;
const KELVIN_CONVERTERS = [
  [/^(°|deg)?k$|^kelvin$/, (value) => value],
  [/^(°|deg)?c$|^celsius$/, (value) => value + ZERO_CELSIUS_K],
  [/^(°|deg)?f$|^fahrenheit$/, (value) => (value + 459.67) / 1.8],
];

/** Returns `{unit, isTemperature, convert, convertDifference}`. Other units are not converted. */
export function getDisplayScale(sourceUnit) {
  const unitName = (sourceUnit ?? "").replace("º", "°").normalize("NFKC").replace(/\s/g, "");
  const toKelvin = KELVIN_CONVERTERS.find(([pattern]) => pattern.test(unitName.toLowerCase()))?.[1];
  const unit = toKelvin ? getPreference("unit") : (sourceUnit ?? "");
  const offsetK = unit === "K" ? 0 : ZERO_CELSIUS_K;
  const convert = (value) => (value == null ? null : toKelvin ? toKelvin(value) - offsetK : value);
  const convertDifference = (value) => (value == null ? null : convert(value) - convert(0));
  return { unit, isTemperature: Boolean(toKelvin), convert, convertDifference };
}

/** A signed difference: a temperature to one decimal, or any other to three significant digits. */
export function formatDifference(difference, sourceUnit) {
  const { unit, isTemperature, convertDifference } = getDisplayScale(sourceUnit);
  const value = convertDifference(difference);
  const decimals = isTemperature ? 1 : getDecimalCount(Math.abs(value) / 100);
  return (value > 0 ? "+" : "") + formatNumber(value, unit, decimals);
}

export function formatTemperature(kelvin, decimals = 0) {
  const { convert, unit } = getDisplayScale("K");
  return formatNumber(convert(kelvin), unit, decimals);
}
