// The client-side state. Staleness is evaluated when a value is read.

import { COLLECTIONS } from "../api.js";
import { getStreamDelayMs, observeSendTime } from "./clock.js";

// A status is stale after its source's period plus this margin.
const STALE_MARGIN_MS = 3000;

export const store = {
  /** `{type, status, receivedAtMs}` by source id, in the plant file's order. */
  sources: new Map(),
  /** The listed alarms by id. */
  alarms: new Map(),
  /** `{priority, label, advice}` by alarm kind. */
  alarmDefinitions: new Map(),
  /** Incremented on each change to any alarm, listed or not. */
  alarmVersion: 0,
  user: null,
  health: null,
  needsToken: false,
  isStreaming: false,
  /** The error message of the last connection attempt. */
  connectionError: "",
};

export function getSourceIds(type) {
  return [...store.sources].filter(([, source]) => source.type === type).map(([id]) => id);
}

export function applyMessage({ type, data }) {
  if (type === "alarm") {
    const isListed = data.active || ["returned-unacknowledged", "shelved"].includes(data.state);
    if (isListed) store.alarms.set(data.id, data);
    else store.alarms.delete(data.id);
    store.alarmVersion += 1;
  } else if (type === "source-removed") {
    store.sources.delete(data.id);
  } else if (type in COLLECTIONS) {
    // A bad reading's time may be null, or predate a step of the service's clock.
    if (data.quality !== "bad") observeSendTime(Date.parse(data.time) + data.age_s * 1000);
    // Transport delay counts towards the age.
    const receivedAtMs = performance.now() - getStreamDelayMs();
    store.sources.set(data.id, { type, status: data, receivedAtMs });
  }
}

function isFresh({ status, receivedAtMs }) {
  const maxAgeMs = (status.period_s ?? 1) * 1000 + STALE_MARGIN_MS;
  return store.isStreaming && performance.now() - receivedAtMs < maxAgeMs;
}

export function isLive() {
  return store.isStreaming && (store.sources.size === 0 || store.sources.values().some(isFresh));
}

export function canOperate() {
  return isLive() && store.user.roles.includes("operator");
}

/** A source's current status. A stale status has no values. */
export function getStatus(id) {
  const source = store.sources.get(id);
  if (source && isFresh(source)) return source.status;
  const { unit, strand, period_s, in_service } = source?.status ?? {};
  const reason = "no update received from the service";
  return { id, quality: "bad", stale: true, reason, unit, strand, period_s, in_service };
}

export function findLinkedSensorId(strandId) {
  return getSourceIds("soft-sensor").find((id) => getStatus(id).strand === strandId);
}
