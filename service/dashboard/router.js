// Hash routes: #/view or #/view/id, with optional ?parameters.

const SOURCE_VIEWS = { tuyere: "furnace", strand: "strands", "soft-sensor": "soft-sensors" };

export function getViewUrl(view, id) {
  return id ? `#/${view}/${encodeURIComponent(id)}` : `#/${view}`;
}

export function getSourceUrl(type, id) {
  return getViewUrl(SOURCE_VIEWS[type], id);
}

export function parseRoute() {
  const [path, query] = location.hash.split("?");
  const [, view = "", id = ""] = path.split("/");
  // Unlike decodeURIComponent, URLSearchParams does not throw on malformed percent-encoding.
  const decodedId = new URLSearchParams(`id=${id}`).get("id");
  return { view, id: decodedId, parameters: new URLSearchParams(query) };
}

/** Replaces the route's parameters, without a history entry or a `hashchange` event. */
export function replaceRouteParameters(parameters) {
  const [path] = location.hash.split("?");
  const hash = parameters.size ? `${path}?${parameters}` : path;
  if (hash !== location.hash) history.replaceState(null, "", hash);
}
