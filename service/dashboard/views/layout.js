// Draws a camera's crop, geometry and regions, and gives the plant file's lines for them.

import { getSourcePath } from "../api.js";
import { createActionButton, showConfirmation } from "../components/notice.js";
import { createNotFound } from "../components/outlet.js";
import { createShapeCanvas } from "../components/shape-canvas.js";
import {
  createButton,
  createElement,
  createKeyedList,
  createLabel,
  createPanel,
  setAttributes,
} from "../dom.js";
import { getSourceUrl, parseRoute } from "../router.js";
import { formatShapes, parseLayout, validateShapes } from "../state/layout.js";
import { Query } from "../state/query.js";
import { store } from "../state/store.js";

const INSTRUCTIONS = {
  crop: "Drag around the part of the frame that belongs to this source.",
  geometry:
    "Drag a rectangle, then move each corner onto a rectangle of known size on the strand's " +
    "face. Corners 1 and 2 are upstream.",
  region: "Drag around the region.",
};

export function createLayoutView() {
  const node = createElement("div", { class: "view" });
  const getType = (id) => store.sources.get(id)?.type;
  const createContent = (id) =>
    ["tuyere", "strand"].includes(getType(id))
      ? createLayoutLoader(getType(id), id)
      : createNotFound("camera", id);
  const render = createKeyedList(node, (id) => `${getType(id)} ${id}`, createContent);
  return { node, update: () => render([parseRoute().id]) };
}

function createLayoutLoader(type, id) {
  const [query, placeholder] = [new Query(), createElement("p", { class: "empty" })];
  const node = createElement("div", { class: "single-cell" }, placeholder);
  let editor = null;
  const update = () => {
    query.refreshResult(`/v1/${getSourcePath(type, id)}/layout`);
    setAttributes(placeholder, { text: query.errorMessage || "Loading…" });
    if (query.result && !editor)
      node.replaceChildren((editor = createLayoutEditor(type, id, query.result)).node);
    editor?.update();
  };
  return { node, update };
}

function createLayoutEditor(type, id, layout) {
  const shapes = parseLayout(type, layout);
  const editor = { shapes, selectedShape: shapes[0], travel: layout.travel };
  const canvas = createShapeCanvas(id, editor, update);
  const shapeButtons = createElement("div", {
    class: "buttons",
    role: "group",
    "aria-label": "Shape",
  });
  const createShapeButton = (shape) => {
    const node = createButton(shape.name, () => (editor.selectedShape = shape));
    return {
      node,
      update: () => setAttributes(node, { "aria-pressed": String(shape === editor.selectedShape) }),
    };
  };
  const renderShapeButtons = createKeyedList(shapeButtons, (shape) => shape, createShapeButton);
  const removeButton = createActionButton("", () => {
    const shape = editor.selectedShape;
    shape.points = shape.configuredValue = null;
    if (shape.kind !== "region") return;
    shapes.splice(shapes.indexOf(shape), 1);
    editor.selectedShape = shapes[0];
  });
  const [widthInput, lengthInput] = [layout.geometry?.width_mm, layout.geometry?.length_mm].map(
    (value) => createElement("input", { type: "number", min: 10, step: "any", value }),
  );
  const sizeInputs = createElement(
    "div",
    { class: "input-row" },
    createLabel("Width, corner 1 to 2 (mm)", widthInput),
    createLabel("Length, corner 2 to 3 (mm)", lengthInput),
  );
  const [instructionText, errorText] = [
    createElement("p", { class: "muted" }),
    createElement("p", { class: "form-error", role: "status" }),
  ];
  const output = createElement("textarea", {
    readonly: true,
    rows: 7,
    spellcheck: "false",
    "aria-label": "Plant file lines",
  });
  const copyButton = createButton("Copy", () => {
    output.select();
    // The Clipboard API is unavailable over plain HTTP.
    if (document.execCommand("copy")) showConfirmation("The lines are on the clipboard.");
  });

  function update() {
    const { kind, name } = editor.selectedShape;
    const size = { widthMm: widthInput.valueAsNumber, lengthMm: lengthInput.valueAsNumber };
    const errorMessage = validateShapes(shapes, size);
    const text = errorMessage ? "" : formatShapes(shapes, size);
    canvas.update();
    renderShapeButtons(shapes);
    setAttributes(instructionText, { text: INSTRUCTIONS[kind] });
    setAttributes(removeButton, { text: `Remove ${kind === "region" ? name : kind}` });
    setAttributes(sizeInputs, { hidden: kind !== "geometry" });
    setAttributes(errorText, { text: errorMessage });
    setAttributes(output, { text });
    setAttributes(copyButton, { disabled: !text });
  }

  const backLink = createElement(
    "a",
    { class: "button", href: getSourceUrl(type, id) },
    `Go to ${id}`,
  );
  const usage = `Nothing is saved here. In the plant file, put these lines directly under id = "${id}", in place of the same keys. Then reload the file in the Service view.`;
  const controls = createElement(
    "div",
    { class: "stack" },
    createPanel(
      "",
      "Shapes",
      removeButton,
      shapeButtons,
      instructionText,
      sizeInputs,
      type === "strand" && createRegionForm(editor),
    ),
    createPanel(
      "",
      "Plant file",
      copyButton,
      createElement("p", { class: "muted" }, usage),
      errorText,
      output,
    ),
  );
  const node = createElement(
    "div",
    { class: "layout-editor" },
    createPanel("", `Layout of ${id}`, backLink, canvas.node),
    controls,
  );
  return { node, update };
}

function createRegionForm(editor) {
  const nameInput = createElement("input", { required: true, maxlength: 40, pattern: ".*\\S.*" });
  const onsubmit = (event) => {
    event.preventDefault();
    const name = nameInput.value.trim();
    const existing = editor.shapes.find((shape) => shape.kind === "region" && shape.name === name);
    editor.selectedShape = existing ?? { kind: "region", name, points: null };
    if (!existing) editor.shapes.push(editor.selectedShape);
    nameInput.value = "";
  };
  return createElement(
    "form",
    { class: "input-row", onsubmit },
    createLabel("New region's name", nameInput),
    createElement("button", {}, "Add region"),
  );
}
