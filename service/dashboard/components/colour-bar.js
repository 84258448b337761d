// The colour bar of a temperature field or map.

import { createElement, createKeyedList, setAttributes } from "../dom.js";
import { getDisplayScale } from "../units.js";
import { CSS_GRADIENT } from "./colormap.js";
import { getNumberTicks } from "./ticks.js";

export function createColourBar() {
  const gradient = createElement("div", { class: "gradient" });
  const [labels, unitText] = [
    createElement("div", { class: "tick-labels" }),
    createElement("span", {}),
  ];
  gradient.style.background = CSS_GRADIENT;
  const node = createElement(
    "div",
    { class: "colour-bar" },
    createElement("div", {}, gradient, labels),
    unitText,
  );
  const createTickLabel = ({ text }) => {
    const label = createElement("span", {}, text);
    return { node: label, update: ({ fraction }) => (label.style.left = `${fraction * 100}%`) };
  };
  const renderLabels = createKeyedList(labels, ({ text }) => text, createTickLabel);
  const render = (rangeK) => {
    const { convert, unit } = getDisplayScale("K");
    const [low, high] = (rangeK ?? []).map(convert);
    const ticks = rangeK ? getNumberTicks(low, high, 8) : [];
    renderLabels(ticks.map(([value, text]) => ({ text, fraction: (value - low) / (high - low) })));
    setAttributes(unitText, { text: unit });
  };
  return { node, render };
}
