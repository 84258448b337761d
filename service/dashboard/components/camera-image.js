// A camera's live image: a tuyere with the service's overlay, or a strand's colour-mapped field.

import { getSourcePath, sendRequest } from "../api.js";
import { createElement, setAttributes } from "../dom.js";
import { getStatus, store } from "../state/store.js";
import { ImagePoller } from "./poller.js";

const FRAME_AGE_MARGIN_S = 1.5;
const IMAGE_PATHS = {
  tuyere: "picture.jpg?or_204=true",
  strand: "field.png?or_204=true&max_side_px=480",
};

export function createCameraImage(id, intervalMs, imagePath = null) {
  const { type } = store.sources.get(id);
  const canvas = createElement("canvas", {
    role: "img",
    "aria-label": `Live image of ${id}`,
    hidden: true,
  });
  const placeholder = createElement("span", { class: "placeholder" }, "No image");
  const node = createElement("div", { class: "camera-image" }, canvas, placeholder);
  const poller = new ImagePoller(node, intervalMs, async () => {
    const response = await sendRequest(
      `/v1/${getSourcePath(type, id)}/${imagePath ?? IMAGE_PATHS[type]}`,
    );
    const bitmap = await createImageBitmap(await response.blob());
    setAttributes(canvas, { width: bitmap.width, height: bitmap.height });
    canvas.getContext("2d").drawImage(bitmap, 0, 0);
    bitmap.close();
  });
  const update = () => {
    // A bad reading can have a current image, as with a dark raceway.
    const { age_s, period_s, quality, stale } = getStatus(id);
    const isRecent =
      type === "strand" ? quality !== "bad" : (age_s ?? Infinity) < period_s + FRAME_AGE_MARGIN_S;
    const loadState = poller.pollImage(imagePath ? !stale : isRecent);
    setAttributes(canvas, { hidden: loadState !== "current" });
    setAttributes(placeholder, { hidden: loadState !== "missing" });
  };
  return { node, update, canvas };
}
