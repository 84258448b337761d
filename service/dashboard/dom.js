// DOM helpers. Strings are always inserted as text nodes, never parsed as HTML.
// A component is `{node, update}`.

export const ARROW_KEY_DIRECTIONS = {
  ArrowLeft: [-1, 0],
  ArrowRight: [1, 0],
  ArrowUp: [0, -1],
  ArrowDown: [0, 1],
};

export function createElement(tag, attributes, ...children) {
  return populateNode(document.createElement(tag), attributes, children);
}

export function createSvg(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  return populateNode(node, attributes, children);
}

function populateNode(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name.slice("on".length), value);
    else setAttributes(node, { [name]: value });
  }
  node.append(...children.flat().filter(Boolean));
  return node;
}

/** `text` sets the text content. Unchanged values are skipped, to preserve selection and focus. */
export function setAttributes(node, attributes) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name === "text") {
      if (node.textContent !== value) node.textContent = value;
    } else if (typeof value === "boolean" || value == null) {
      node.toggleAttribute(name, Boolean(value));
    } else if (node.getAttribute(name) !== String(value)) {
      node.setAttribute(name, value);
    }
  }
}

/** Returns a function that renders items into `parent`, reusing one component per key. */
export function createKeyedList(parent, getKey, createComponent) {
  let components = new Map();
  return (items) => {
    const previous = components;
    components = new Map(
      items.map((item) => [getKey(item), previous.get(getKey(item)) ?? createComponent(item)]),
    );
    for (const [key, component] of previous) if (!components.has(key)) component.node.remove();
    let nextNode = parent.firstChild;
    for (const item of items) {
      const component = components.get(getKey(item));
      component.update?.(item);
      if (component.node === nextNode) nextNode = nextNode.nextSibling;
      else parent.insertBefore(component.node, nextNode);
    }
  };
}

/** A component whose `update` updates each of `children`. */
export function composeComponents(node, children) {
  return { node, update: () => children.forEach((child) => child.update()) };
}

export function getNodes(components) {
  return components.map((component) => component.node);
}

export function createPanel(className, title, toolbar, ...children) {
  const heading = createElement("h2", {}, title);
  const header = createElement("div", { class: "panel-header" }, heading, toolbar);
  return createElement("section", { class: `panel ${className}` }, header, ...children);
}

export function createTable(className, headings, body) {
  const cells = headings.map((heading) => createElement("th", { scope: "col" }, heading));
  const header = createElement("thead", {}, createElement("tr", {}, cells));
  return createElement("table", { class: className }, header, body);
}

export function createTableRow(...contents) {
  const cells = contents.map((content) => createElement("td", {}, content));
  return createElement("tr", {}, cells);
}

export function createButton(text, onclick, attributes = {}) {
  return createElement("button", { type: "button", onclick, ...attributes }, text);
}

/** `options` holds `[value, text]` pairs. */
export function createSelect(attributes, options, selectedValue) {
  const nodes = options.map(([value, text]) =>
    createElement("option", { value, selected: value === selectedValue }, text),
  );
  return createElement("select", attributes, nodes);
}

export function createLabel(text, control) {
  return createElement("label", {}, createElement("span", {}, text), control);
}

/** A description list whose `render` takes `[name, text]` pairs. */
export function createPropertyList() {
  const node = createElement("dl", { class: "property-list" });
  const createEntry = ([name]) => {
    const value = createElement("dd", {});
    return {
      node: createElement("div", {}, createElement("dt", {}, name), value),
      update: ([, text]) => setAttributes(value, { text }),
    };
  };
  return { node, render: createKeyedList(node, ([name]) => name, createEntry) };
}

/**
 * Calls `onMove` with the pointer's `[x, y]` in fractions of `node`, or null when it leaves.
 * A finger hides what it touches, so a touch position stays until a touch elsewhere.
 */
export function trackPointer(node, onMove) {
  const clearOnOutsideTouch = ({ target }) => {
    if (node.contains(target)) return;
    document.removeEventListener("pointerdown", clearOnOutsideTouch, true);
    onMove(null);
  };
  node.onpointerdown = node.onpointermove = (event) => {
    if (event.pointerType !== "mouse")
      document.addEventListener("pointerdown", clearOnOutsideTouch, true);
    onMove(getPointerPosition(event, node));
  };
  node.onpointerleave = ({ pointerType }) => pointerType === "mouse" && onMove(null);
}

/** `[x, y]` in fractions of `node`, clamped to it. */
export function getPointerPosition({ clientX, clientY }, node) {
  const { left, top, width, height } = node.getBoundingClientRect();
  const position = [(clientX - left) / width, (clientY - top) / height];
  return position.map((fraction) => Math.max(0, Math.min(1, fraction)));
}
