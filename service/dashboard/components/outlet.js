// Renders what the route names, or says that it does not exist.

import { createElement, createKeyedList } from "../dom.js";
import { parseRoute } from "../router.js";

export function createNotFound(noun, id) {
  const link = createElement("a", { href: "#/" }, "Go to the start page");
  return {
    node: createElement("p", { class: "not-found" }, `There is no ${noun} “${id}”. `, link),
  };
}

/** Renders the source that the route names, or `defaultId` if it names none. */
export function createSourceOutlet(noun, ids, defaultId, createDetail) {
  const node = createElement("div", { class: "single-cell" });
  const getSelectedId = () => parseRoute().id || defaultId;
  const createContent = (id) => (ids.includes(id) ? createDetail(id) : createNotFound(noun, id));
  const render = createKeyedList(node, (id) => id, createContent);
  return { node, update: () => render([getSelectedId()]), getSelectedId };
}
