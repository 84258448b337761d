// The stored reading fields that can be charted and exported, by source type.

import { getDisplayScale } from "../units.js";
import { getStatus } from "./store.js";

const defineQuantity = (key, label, unit) => ({ key, label, unit });

/** A null `unit` is the source's own. `fraction` is displayed in percent. */
const QUANTITIES = {
  strand: [
    defineQuantity("surface_k", "Surface temperature", "K"),
    defineQuantity("min_k", "Coldest spot", "K"),
    defineQuantity("max_k", "Hottest spot", "K"),
    defineQuantity("measured_fraction", "Measured area", "fraction"),
    defineQuantity("transmittance", "Mist transmittance", "fraction"),
    defineQuantity("scale_fraction", "Scale fraction", "fraction"),
    defineQuantity("window_transmittance", "Window transmittance", "fraction"),
  ],
  tuyere: [
    defineQuantity("coal_area_px", "Coal plume", "px"),
    defineQuantity("threshold_px", "Threshold", "px"),
    defineQuantity("plume_share", "Plume against baseline", "fraction"),
    defineQuantity("brightness", "Brightness", "fraction"),
    defineQuantity("obstructed_fraction", "Obstructed area", "fraction"),
  ],
  "soft-sensor": [
    defineQuantity("prediction", "Prediction", null),
    defineQuantity("low", "Lower bound", null),
    defineQuantity("high", "Upper bound", null),
    { ...defineQuantity("bias", "Correction", null), isDifference: true },
  ],
};

export function getQuantities(type) {
  return QUANTITIES[type];
}

/** Returns `{unit, isTemperature, convert}`, as `getDisplayScale` does. */
export function getQuantityScale({ unit, isDifference }, sourceId) {
  if (unit === "fraction")
    return { unit: "%", convert: (value) => (value == null ? null : value * 100) };
  const scale = getDisplayScale(unit ?? getStatus(sourceId).unit);
  return isDifference ? { ...scale, convert: scale.convertDifference } : scale;
}
