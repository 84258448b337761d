// Estimates the service's clock from the monotonic clock, because the client's may be wrong.

// The largest observed offset decays at this rate, to track clock drift.
const MAX_DRIFT_RATE = 0.001;

let offsetMs = Date.now() - performance.now();
let observedAtMs = null;
let delayMs = 0;

export function getServiceTimeMs() {
  return performance.now() + offsetMs;
}

export function resetClock() {
  observedAtMs = null;
  delayMs = 0;
}

/** The latest message's latency in excess of the minimum observed latency. */
export function getStreamDelayMs() {
  return delayMs;
}

export function observeSendTime(sentMs) {
  const nowMs = performance.now();
  const decayedOffsetMs =
    observedAtMs === null ? -Infinity : offsetMs - (nowMs - observedAtMs) * MAX_DRIFT_RATE;
  offsetMs = Math.max(decayedOffsetMs, sentMs - nowMs);
  observedAtMs = nowMs;
  delayMs = offsetMs - (sentMs - nowMs);
}
