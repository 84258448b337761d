// HTTP client for the service's REST API.

const TIMEOUT_MS = 10_000;

/** The REST collection of each source type. */
export const COLLECTIONS = { tuyere: "tuyeres", strand: "strands", "soft-sensor": "soft-sensors" };

/** Null and empty parameters are omitted. */
export function buildUrl(path, parameters) {
  const entries = Object.entries(parameters).filter(([, value]) => value != null && value !== "");
  return `${path}?${new URLSearchParams(entries)}`;
}

export function getSourcePath(type, id) {
  return `${COLLECTIONS[type]}/${encodeURIComponent(id)}`;
}

/** Returns the response, or throws an error with a displayable `message` and the HTTP `status`. */
export async function sendRequest(path, { timeoutMs = TIMEOUT_MS, ...options } = {}) {
  const response = await fetch(path, { signal: AbortSignal.timeout(timeoutMs), ...options }).catch(
    () => {
      throw new Error("The service is not responding.");
    },
  );
  if (response.ok) return response;
  const problem = await response.json().catch(() => ({}));
  const error = new Error(problem.detail ?? `The service returned HTTP ${response.status}.`);
  throw Object.assign(error, { status: response.status });
}

export async function fetchJson(path, options) {
  return (await sendRequest(path, options)).json();
}

export function postJson(path, body = {}) {
  const headers = { "content-type": "application/json" };
  return fetchJson(path, { method: "POST", headers, body: JSON.stringify(body) });
}
