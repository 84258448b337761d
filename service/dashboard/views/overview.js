// All sources in one view.

import { createRing, createRingModeSelect } from "../components/ring.js";
import { createSourceCard } from "../components/source-card.js";
import { composeComponents, createElement, createPanel, getNodes } from "../dom.js";
import { getSourceIds, getStatus } from "../state/store.js";

export function createOverviewView() {
  const tuyereIds = getSourceIds("tuyere");
  const rings = tuyereIds.length ? [createRing(tuyereIds)] : [];
  // A linked soft sensor is displayed on its strand's card.
  const unlinkedIds = getSourceIds("soft-sensor").filter((id) => !getStatus(id).strand);
  const cards = [...getSourceIds("strand"), ...unlinkedIds].map(createSourceCard);
  const node = createElement(
    "div",
    { class: rings.length ? "view ring-layout" : "view" },
    rings.map((ring) => createPanel("", "Coal injection", createRingModeSelect(), ring.node)),
    createElement("div", { class: "cards" }, getNodes(cards)),
  );
  return composeComponents(node, [...rings, ...cards]);
}
