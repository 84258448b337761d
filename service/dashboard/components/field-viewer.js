// A strand's field before and after dehazing, with one colour bar and a synchronised cursor.

import { buildUrl, getSourcePath, sendRequest } from "../api.js";
import {
  ARROW_KEY_DIRECTIONS,
  createElement,
  getNodes,
  setAttributes,
  trackPointer,
} from "../dom.js";
import { getStatus } from "../state/store.js";
import { formatTemperature } from "../units.js";
import { applyColormap, computeColourRange, parseField } from "./colormap.js";
import { createColourBar } from "./colour-bar.js";
import { ImagePoller } from "./poller.js";

const POLL_INTERVAL_MS = 1000;
const MAX_SIDE_PX = 640;
const KEY_STEP_FRACTION = 0.02;

export function createFieldViewer(id) {
  // The cursor is `[x, y]` in fractions of the field's size.
  let [fields, rangeK, cursor, loadState] = [[], null, null, "loading"];
  const moveCursor = (position) => {
    cursor = position?.map((fraction) => Math.max(0, Math.min(0.9999, fraction)));
    renderFigures();
  };
  const figures = ["Before dehazing", "After dehazing"].map((title) =>
    createFieldFigure(title, moveCursor),
  );
  const colourBar = createColourBar();
  const container = createElement("div", { class: "field-pair" }, getNodes(figures));
  container.addEventListener(
    "focusout",
    ({ relatedTarget }) => container.contains(relatedTarget) || moveCursor(null),
  );
  const node = createElement("div", { class: "field-viewer" }, container, colourBar.node);
  container.onkeydown = (event) => {
    const direction = ARROW_KEY_DIRECTIONS[event.key];
    if (!direction || event.altKey) return;
    event.preventDefault();
    moveCursor(
      (cursor ?? [0.5, 0.5]).map(
        (fraction, axis) => fraction + direction[axis] * KEY_STEP_FRACTION,
      ),
    );
  };

  const poller = new ImagePoller(node, POLL_INTERVAL_MS, async () => {
    fields = await Promise.all([true, false].map((raw) => fetchField(id, raw)));
    rangeK = computeColourRange(fields, rangeK, [getStatus(id).min_k, getStatus(id).max_k]);
    const aspectRatio = fields[0].width / fields[0].height;
    container.style.setProperty("--aspect-ratio", aspectRatio);
    setAttributes(container, {
      "data-stacked": aspectRatio > container.clientWidth / container.clientHeight,
    });
    figures.forEach((figure, index) => figure.drawImage(applyColormap(fields[index], rangeK)));
  });

  function renderFigures() {
    figures.forEach((figure, index) => figure.render(loadState, fields[index], cursor));
  }
  const update = () => {
    loadState = poller.pollImage(getStatus(id).quality !== "bad");
    colourBar.render(loadState === "current" ? rangeK : null);
    renderFigures();
  };
  return { node, update };
}

async function fetchField(id, raw) {
  const url = buildUrl(`/v1/${getSourcePath("strand", id)}/field.npy`, {
    raw,
    max_side_px: MAX_SIDE_PX,
    or_204: true,
  });
  return parseField(await (await sendRequest(url)).arrayBuffer());
}

function createFieldFigure(title, moveCursor) {
  const canvas = createElement("canvas", {
    role: "img",
    tabindex: 0,
    "aria-label": `${title}. The arrow keys move the cursor.`,
  });
  const marker = createElement("span", { class: "cursor-marker" });
  const image = createElement("div", { class: "field-image" }, canvas, marker);
  trackPointer(canvas, moveCursor);
  const placeholder = createElement("span", { class: "placeholder" }, "No field");
  const output = createElement("output", {});
  const node = createElement(
    "figure",
    {},
    createElement("figcaption", {}, title, output),
    createElement("div", { class: "field-frame" }, image, placeholder),
  );

  const drawImage = (imageData) => {
    setAttributes(canvas, { width: imageData.width, height: imageData.height });
    canvas.getContext("2d").putImageData(imageData, 0, 0);
  };
  const render = (loadState, field, cursor) => {
    setAttributes(image, { hidden: loadState !== "current" });
    setAttributes(placeholder, { hidden: loadState !== "missing" });
    setAttributes(marker, { hidden: !cursor });
    if (loadState !== "current" || !cursor) return setAttributes(output, { text: "" });
    const column = Math.floor(cursor[0] * field.width);
    const row = Math.floor(cursor[1] * field.height);
    setAttributes(output, { text: formatTemperature(field.kelvin[row * field.width + column], 1) });
    Object.assign(marker.style, { left: `${cursor[0] * 100}%`, top: `${cursor[1] * 100}%` });
  };
  return { node, drawImage, render };
}
