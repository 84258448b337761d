// Maintains the WebSocket, and reconnects when it closes or times out.

import { COLLECTIONS, fetchJson } from "../api.js";
import { resetClock } from "./clock.js";
import { applyMessage, isLive, store } from "./store.js";

const RETRY_DELAY_MS = 2000;
const CONNECT_TIMEOUT_MS = 5000;
const HEALTH_INTERVAL_MS = 5000;

let interruptWait = () => {};

/** Call after signing in or out. */
export function reconnectStream() {
  interruptWait();
}

export async function runConnectionLoop(onChange) {
  setInterval(() => isLive() && refreshHealth().catch(() => {}), HEALTH_INTERVAL_MS);
  for (;;) {
    try {
      await refreshHealth();
      if (!store.needsToken) await consumeStream(await fetchMetadata(), onChange);
    } catch (error) {
      store.connectionError = error.message;
    }
    onChange();
    await new Promise((resolve) => {
      interruptWait = resolve;
      setTimeout(resolve, RETRY_DELAY_MS);
    });
  }
}

export async function refreshHealth() {
  const wasConfigChanged = store.health?.config_changed;
  store.health = await fetchJson("/healthz", { timeoutMs: CONNECT_TIMEOUT_MS });
  store.connectionError = "";
  // The service omits the details for an unauthenticated client.
  store.needsToken = store.health.device === null;
  if (wasConfigChanged && !store.health.config_changed && isLive()) refreshSources();
}

async function fetchSources() {
  const requests = Object.entries(COLLECTIONS).map(async ([type, collection]) => {
    const statuses = await fetchJson(`/v1/${collection}`);
    return statuses.map((status) => [status.id, { type, status, receivedAtMs: -Infinity }]);
  });
  return new Map((await Promise.all(requests)).flat());
}

let isRefreshingSources = false;
let isSourceRefreshDue = false;

/** Restores the plant file's order of the sources, which the stream does not convey. */
export async function refreshSources() {
  isSourceRefreshDue = true;
  if (isRefreshingSources) return;
  isRefreshingSources = true;
  while (isSourceRefreshDue) {
    isSourceRefreshDue = false;
    const sources = await fetchSources().catch(() => null);
    if (!sources || isSourceRefreshDue) continue;
    store.sources = new Map(
      [...sources].map(([id, source]) => [id, store.sources.get(id) ?? source]),
    );
  }
  isRefreshingSources = false;
}

/** Fetched on each connection, because the plant file or the service's version may have changed. */
async function fetchMetadata() {
  const [user, definitions, sources] = await Promise.all([
    fetchJson("/v1/session"),
    fetchJson("/v1/alarm-definitions"),
    fetchSources(),
  ]);
  const alarmDefinitions = new Map(definitions.map((definition) => [definition.kind, definition]));
  return { user, alarmDefinitions, sources };
}

/** Resolves when the connection ends. */
function consumeStream(metadata, onChange) {
  const socket = new WebSocket(`${location.origin.replace("http", "ws")}/v1/stream`);
  const openedAtMs = performance.now();
  const resetStore = () => {
    Object.assign(store, metadata, { alarms: new Map(), isStreaming: true });
    store.alarmVersion += 1;
    resetClock();
  };
  return new Promise((resolve) => {
    // A suspended service or a lost link sends no close frame, so this does not wait for one.
    const closeStream = () => {
      clearInterval(watchdogTimer);
      socket.onopen = socket.onmessage = socket.onclose = null;
      socket.close();
      store.isStreaming = false;
      resolve();
    };
    const watchdogTimer = setInterval(() => {
      if (!isLive() && performance.now() - openedAtMs > CONNECT_TIMEOUT_MS) closeStream();
    }, 1000);
    interruptWait = closeStream;
    socket.onopen = () => metadata.sources.size === 0 && resetStore();
    socket.onmessage = (event) => {
      // The last known alarms are kept until the first message of the new connection.
      if (!store.isStreaming) resetStore();
      const message = JSON.parse(event.data);
      const sourceCount = store.sources.size;
      applyMessage(message);
      if (store.sources.size !== sourceCount) refreshSources();
      if (message.type === "alarm") onChange();
    };
    socket.onclose = ({ reason }) => {
      store.connectionError = reason;
      closeStream();
    };
  });
}
