// Each tuyere against the median of the ring.

import { Query } from "./query.js";
import { getStatus } from "./store.js";

const POLL_INTERVAL_MS = 1000;

const query = new Query();

/** The furnace route's latest response, or null if none is current. */
export function getFurnaceBalance() {
  return query.pollResult("/v1/furnace", POLL_INTERVAL_MS);
}

/** The tuyere's entry, with `plume_ratio` and `brightness_ratio`; empty if none is current. */
export function getMedianRatios(id) {
  const entry = getFurnaceBalance()?.tuyeres.find((tuyere) => tuyere.id === id);
  return (getStatus(id).quality !== "bad" && entry) || {};
}
