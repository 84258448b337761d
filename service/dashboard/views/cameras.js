// A grid with each camera's live image and a two-minute sparkline.

import { createCameraImage } from "../components/camera-image.js";
import { createStatusIndicator } from "../components/indicators.js";
import { createPrimaryValue } from "../components/primary-value.js";
import { createSourceLabel } from "../components/source-label.js";
import { createTrend } from "../components/trend.js";
import { composeComponents, createElement, getNodes } from "../dom.js";
import { getSourceUrl } from "../router.js";
import { getSourceIds, store } from "../state/store.js";

// The total request rate, for any number of cameras.
const MAX_IMAGES_PER_S = 20;
const MIN_TILE_WIDTH_PX = 118;
const TILE_ASPECT_RATIO = 0.92;

export function createCamerasView() {
  const ids = [...getSourceIds("strand"), ...getSourceIds("tuyere")];
  const intervalMs = Math.max(500, (Math.min(ids.length, 60) / MAX_IMAGES_PER_S) * 1000);
  const tiles = ids.map((id) => createTile(id, intervalMs));
  const node = createElement("div", { class: "view camera-grid" }, getNodes(tiles));
  new ResizeObserver(([{ contentRect }]) => {
    node.style.setProperty("--column-count", computeColumnCount(ids.length, contentRect));
  }).observe(node);
  return composeComponents(node, tiles);
}

/** The column count that maximises the tile size. */
function computeColumnCount(tileCount, { width, height }) {
  const getTileWidth = (columnCount) =>
    Math.min(
      width / columnCount,
      (height / Math.ceil(tileCount / columnCount)) * TILE_ASPECT_RATIO,
    );
  const maxCount = Math.max(1, Math.min(tileCount, Math.floor(width / MIN_TILE_WIDTH_PX)));
  const candidates = Array.from({ length: maxCount }, (_, index) => index + 1);
  return candidates.reduce((best, count) =>
    getTileWidth(count) > getTileWidth(best) ? count : best,
  );
}

function createTile(id, intervalMs) {
  const { type } = store.sources.get(id);
  const components = [
    createStatusIndicator(id),
    createCameraImage(id, type === "strand" ? Math.max(intervalMs, 2000) : intervalMs),
    createTrend(id, { isSparkline: true }),
    ...(type === "strand" ? [createPrimaryValue(id)] : []),
  ];
  const attributes = { class: "tile", href: getSourceUrl(type, id) };
  const node = createElement("a", attributes, createSourceLabel(id), getNodes(components));
  return composeComponents(node, components);
}
