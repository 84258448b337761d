// A camera's whole frame, on which the selected shape is drawn and adjusted.

import {
  ARROW_KEY_DIRECTIONS,
  createElement,
  createKeyedList,
  createSvg,
  getPointerPosition,
} from "../dom.js";
import { convertPixelCrop, getBounds, getCorners, hasArea } from "../state/layout.js";
import { createCameraImage } from "./camera-image.js";

const FRAME_INTERVAL_MS = 1000;
const KEY_STEP_FRACTION = 0.002;

/** `editor` holds `shapes`, `selectedShape` and `travel`. Dragging changes the shape's `points`. */
export function createShapeCanvas(id, editor, onChange) {
  const image = createCameraImage(id, FRAME_INTERVAL_MS, "frame.jpg?or_204=true");
  const outlines = createSvg("svg", {
    viewBox: "0 0 1 1",
    preserveAspectRatio: "none",
    "aria-hidden": "true",
  });
  const [labels, handles] = [
    createElement("div", { "aria-hidden": "true" }),
    createElement("div", {}),
  ];
  const surface = createElement(
    "div",
    { class: "drawing-surface", role: "group", "aria-label": "Drawing surface" },
    image.node,
    outlines,
    labels,
    handles,
  );

  const setPoints = (points) => {
    editor.selectedShape.points = points;
    onChange();
  };
  const movePoint = (index, position) =>
    setPoints(editor.selectedShape.points.with(index, position));

  surface.onpointerdown = (event) => {
    if (event.button !== 0) return;
    const handleIndex = [...handles.children].indexOf(event.target);
    const start = getPointerPosition(event, surface);
    surface.setPointerCapture(event.pointerId);
    surface.onpointermove = (moveEvent) => {
      const position = getPointerPosition(moveEvent, surface);
      if (handleIndex >= 0) return movePoint(handleIndex, position);
      const points = [start, position];
      // A click or a tap must not erase the shape.
      if (!hasArea(points)) return;
      setPoints(
        editor.selectedShape.kind === "geometry" ? getCorners(points, editor.travel) : points,
      );
    };
  };
  surface.onlostpointercapture = () => (surface.onpointermove = null);

  function createHandle({ index }) {
    const onkeydown = (event) => {
      const direction = ARROW_KEY_DIRECTIONS[event.key];
      if (!direction || event.altKey) return;
      event.preventDefault();
      const step = KEY_STEP_FRACTION * (event.shiftKey ? 10 : 1);
      const point = editor.selectedShape.points[index];
      movePoint(
        index,
        point.map((value, axis) => Math.max(0, Math.min(1, value + direction[axis] * step))),
      );
    };
    const node = createElement(
      "button",
      { class: "handle", "aria-label": `Corner ${index + 1}`, onkeydown },
      String(index + 1),
    );
    return { node, update: ({ point }) => setPosition(node, point) };
  }
  const renderHandles = createKeyedList(handles, ({ index }) => index, createHandle);

  const update = () => {
    image.update();
    surface.style.setProperty("--aspect-ratio", image.canvas.width / image.canvas.height);
    if (!image.canvas.hidden)
      for (const shape of editor.shapes)
        convertPixelCrop(shape, image.canvas.width, image.canvas.height);
    const drawnShapes = editor.shapes.filter(({ points }) => points);
    outlines.replaceChildren(
      ...drawnShapes.map((shape) => createOutline(shape, shape === editor.selectedShape)),
    );
    labels.replaceChildren(...drawnShapes.map(createShapeLabel));
    renderHandles((editor.selectedShape.points ?? []).map((point, index) => ({ point, index })));
  };
  return { node: createElement("div", { class: "drawing-frame" }, surface), update };
}

function setPosition(node, [x, y]) {
  Object.assign(node.style, { left: `${x * 100}%`, top: `${y * 100}%` });
}

function createOutline({ kind, points }, isSelected) {
  const corners = kind === "geometry" ? points : getCorners(points);
  return createSvg("polygon", {
    class: kind,
    points: corners.join(" "),
    "data-selected": isSelected,
  });
}

function createShapeLabel({ name, points }) {
  const { left, right, top } = getBounds(points);
  const node = createElement("span", { class: "shape-label" }, name);
  setPosition(node, [(left + right) / 2, top]);
  return node;
}
