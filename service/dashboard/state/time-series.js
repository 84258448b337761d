// One source's time series: stored history, extended with live readings.

import { buildUrl, fetchJson, getSourcePath } from "../api.js";
import { getServiceTimeMs } from "./clock.js";
import { getStatus, isLive, store } from "./store.js";

const RETRY_DELAY_MS = 5000;
const IDLE_TIMEOUT_MS = 3000;
const MAX_LIVE_ROW_COUNT = 900;

export class TimeSeries {
  /** Oldest first; each has `timeMs`, `quality` and the reading's values. */
  rows = [];
  loadFailed = false;
  startMs = 0;
  endMs = 0;
  #stepMs = 1000;
  #spanMs = 0;
  #nextLoadAtMs = 0;
  #latestRequestId = 0;
  #liveRowCount = 0;
  #updatedAtMs = -Infinity;
  #lastStatus = null;

  /** `fields` names the stored fields to load. `min` and `max` refer to the first. */
  constructor(sourceId, fields) {
    this.sourceId = sourceId;
    this.fields = fields;
  }

  /** A longer interval between two rows is a gap in the data. */
  get maxIntervalMs() {
    return Math.max(this.#stepMs * 1.5, (getStatus(this.sourceId).period_s ?? 1) * 1000) + 2500;
  }

  /** Covers the range with about `stepCount` rows. Call on every render while it is visible. */
  updateRange(startMs, endMs, stepCount) {
    const nowMs = performance.now();
    const spanMs = Math.round(endMs - startMs);
    const isOutdated =
      nowMs - this.#updatedAtMs > IDLE_TIMEOUT_MS || this.#liveRowCount > MAX_LIVE_ROW_COUNT;
    const hasJumped = Math.abs(endMs - this.endMs) > IDLE_TIMEOUT_MS;
    if (spanMs !== this.#spanMs || hasJumped || isOutdated || !isLive()) this.#nextLoadAtMs = 0;
    if (nowMs >= this.#nextLoadAtMs && isLive()) this.#loadHistory(startMs, endMs, stepCount);
    this.#updatedAtMs = nowMs;
    [this.#spanMs, this.startMs, this.endMs] = [spanMs, startMs, endMs];
    if (getServiceTimeMs() <= endMs + 1000) this.#appendLiveRow();
    while (this.rows[1]?.timeMs < startMs) this.rows.shift();
  }

  #appendLiveRow() {
    const status = getStatus(this.sourceId);
    const [lastRow, timeMs] = [this.rows.at(-1), getServiceTimeMs()];
    const isThrottled = lastRow?.quality === status.quality && timeMs - lastRow.timeMs < 900;
    if (status === this.#lastStatus || isThrottled) return;
    this.#lastStatus = status;
    // One stale row marks the start of a gap.
    if (status.stale && lastRow?.stale) return;
    this.rows.push({ ...status, timeMs, isLiveRow: true });
    this.#liveRowCount += 1;
  }

  async #loadHistory(startMs, endMs, stepCount) {
    const requestId = ++this.#latestRequestId;
    const stepS = Math.ceil((endMs - startMs) / stepCount / 1000);
    this.#nextLoadAtMs = Infinity;
    this.#liveRowCount = 0;
    const storedRows = await fetchHistoryRows(
      this.sourceId,
      this.fields,
      startMs,
      endMs,
      stepS,
    ).catch(() => null);
    if (requestId !== this.#latestRequestId) return;
    this.loadFailed = storedRows === null;
    if (this.loadFailed) {
      this.#nextLoadAtMs = performance.now() + RETRY_DELAY_MS;
      return;
    }
    this.#stepMs = stepS * 1000;
    const isNewer = ({ isLiveRow, timeMs }) =>
      isLiveRow && timeMs > endMs && timeMs <= this.endMs + 1000;
    this.rows = [...storedRows, ...this.rows.filter(isNewer)];
  }
}

/** A source's stored means over steps of `stepS`, each with `timeMs`. */
export async function fetchHistoryRows(sourceId, fields, startMs, endMs, stepS) {
  const url = buildUrl(`/v1/history/${getSourcePath(store.sources.get(sourceId).type, sourceId)}`, {
    start: new Date(startMs).toISOString(),
    end: new Date(endMs).toISOString(),
    step_s: stepS,
    fields: fields.join(","),
  });
  const rows = await fetchJson(url, { timeoutMs: 60_000 });
  return rows.map((row) => ({ ...row, timeMs: Date.parse(row.time) }));
}
