// Polls an image while it is visible, and reports when it has expired.

// A browser opens six connections per host, and operator actions need a free one.
const MAX_CONCURRENT_REQUESTS = 3;
const EXPIRY_MARGIN_MS = 3000;

let runningCount = 0;
const taskQueue = [];

/** Returns a predicate that is true while any part of `node` is visible. */
export function observeVisibility(node) {
  let isIntersecting = false;
  new IntersectionObserver((entries) => ({ isIntersecting } = entries.at(-1))).observe(node);
  return () => isIntersecting && node.isConnected && !document.hidden;
}

export class ImagePoller {
  #isPending = false;
  #isAvailable = false;
  #nextLoadAtMs = 0;
  #loadedAtMs = -Infinity;
  #visibleSinceMs = performance.now();

  /** `loadImage` fetches and draws the image, and throws on an error or an empty response. */
  constructor(node, intervalMs, loadImage) {
    this.isVisible = observeVisibility(node);
    this.intervalMs = intervalMs;
    this.loadImage = loadImage;
  }

  /** Starts a request if one is due. Returns `current`, `loading` or `missing`. */
  pollImage(isAvailable) {
    this.#isAvailable = isAvailable;
    if (!isAvailable) this.#loadedAtMs = -Infinity;
    else if (!this.#isPending && this.isVisible() && performance.now() >= this.#nextLoadAtMs) {
      this.#isPending = true;
      taskQueue.push(() => this.#runRequest());
      drainQueue();
    }
    const isRecent = (timeMs) => performance.now() - timeMs < this.intervalMs + EXPIRY_MARGIN_MS;
    if (!this.isVisible()) this.#visibleSinceMs = performance.now();
    if (isRecent(this.#loadedAtMs)) return "current";
    return isAvailable && isRecent(this.#visibleSinceMs) ? "loading" : "missing";
  }

  async #runRequest() {
    const requestedAtMs = performance.now();
    try {
      if (!this.#isAvailable || !this.isVisible()) return;
      // Due slightly early, so that timer jitter does not defer it by a whole render interval.
      this.#nextLoadAtMs = requestedAtMs + this.intervalMs * 0.8;
      await this.loadImage();
      this.#loadedAtMs = requestedAtMs;
    } catch {
      this.#nextLoadAtMs = performance.now() + EXPIRY_MARGIN_MS;
    } finally {
      this.#isPending = false;
    }
  }
}

async function drainQueue() {
  if (runningCount >= MAX_CONCURRENT_REQUESTS) return;
  runningCount += 1;
  while (taskQueue.length) await taskQueue.shift()();
  runningCount -= 1;
}
