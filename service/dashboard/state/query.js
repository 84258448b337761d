// A cached GET result that is fetched again when its path or version changes.

import { fetchJson } from "../api.js";
import { isLive } from "./store.js";

const RETRY_DELAY_MS = 5000;
const EXPIRY_MARGIN_MS = 4000;
const MIN_INTERVAL_MS = 300;

export class Query {
  result = null;
  /** The last request's error, with its `message` and any HTTP `status`. */
  error = null;
  #cacheKey = null;
  #isPending = false;
  #receivedAtMs = -Infinity;
  #nextRequestAtMs = 0;

  get errorMessage() {
    return this.error?.message ?? "";
  }

  refreshResult(path, version) {
    const cacheKey = `${path} ${version}`;
    if (cacheKey === this.#cacheKey || this.#isPending) return;
    if (performance.now() < this.#nextRequestAtMs || !isLive()) return;
    [this.#cacheKey, this.#isPending] = [cacheKey, true];
    fetchJson(path).then(
      (result) => this.#storeResult(result, null, MIN_INTERVAL_MS),
      (error) => {
        // A client error is permanent; other errors are retried.
        const isClientError = error.status < 500;
        if (!isClientError) this.#cacheKey = null;
        this.#storeResult(null, error, isClientError ? MIN_INTERVAL_MS : RETRY_DELAY_MS);
      },
    );
  }

  /** Refetches every `intervalMs`. Returns the result, or null if it is not current. */
  pollResult(path, intervalMs) {
    if (!isLive()) [this.result, this.#cacheKey] = [null, null];
    this.refreshResult(path, Math.floor(performance.now() / intervalMs));
    return performance.now() - this.#receivedAtMs < intervalMs + EXPIRY_MARGIN_MS
      ? this.result
      : null;
  }

  #storeResult(result, error, delayMs) {
    Object.assign(this, { result, error });
    this.#receivedAtMs = performance.now();
    [this.#isPending, this.#nextRequestAtMs] = [false, performance.now() + delayMs];
  }
}
