// The shapes of a camera's layout, and their lines in the plant file.
// A shape is `{kind, name, points}`. Points are `[x, y]` in fractions of the whole frame: two
// opposite corners for a `crop` or `region`, four corners for a `geometry`, or null if not drawn.
// A shape in another unit has its `configuredValue` instead.

const MIN_SIDE_FRACTION = 0.005;
// How many corners clockwise from the top left the upstream edge starts, by direction of travel.
const UPSTREAM_CORNER_INDEX = { down: 0, left: 1, up: 2, right: 3 };

/** Converts a response of the layout route to shapes. */
export function parseLayout(type, { crop, geometry, regions }) {
  const toPoints = ({ left, top, right, bottom }) => [
    [left, top],
    [right, bottom],
  ];
  const cropShape = { kind: "crop", name: "Crop", points: crop && toPoints(crop) };
  // A tuyere's crop can be in pixels, which cannot be drawn until the frame's size is known.
  if (crop?.right > 1) Object.assign(cropShape, { points: null, configuredValue: crop });
  if (type === "tuyere") return [cropShape];
  return [
    cropShape,
    { kind: "geometry", name: "Geometry", points: geometry?.corners ?? null },
    ...Object.entries(regions).map(([name, region]) =>
      region.across_mm || region.along_mm
        ? { kind: "region", name, points: null, configuredValue: region }
        : { kind: "region", name, points: toPoints(region) },
    ),
  ];
}

export function convertPixelCrop(shape, frameWidth, frameHeight) {
  if (shape.kind !== "crop" || !shape.configuredValue) return;
  const { left, top, right, bottom } = shape.configuredValue;
  shape.points ??= [
    [left, top],
    [right, bottom],
  ].map(([x, y]) => [Math.min(1, x / frameWidth), Math.min(1, y / frameHeight)]);
  shape.configuredValue = null;
}

export function getBounds(points) {
  const [xs, ys] = [0, 1].map((axis) => points.map((point) => point[axis]));
  return {
    left: Math.min(...xs),
    top: Math.min(...ys),
    right: Math.max(...xs),
    bottom: Math.max(...ys),
  };
}

/** The corners of the bounding box: the two upstream ones first, then clockwise. */
export function getCorners(points, travel = "down") {
  const { left, top, right, bottom } = getBounds(points);
  const corners = [
    [left, top],
    [right, top],
    [right, bottom],
    [left, bottom],
  ];
  return corners.map((_, index) => corners[(index + UPSTREAM_CORNER_INDEX[travel]) % 4]);
}

export function hasArea(points) {
  const { left, top, right, bottom } = getBounds(points);
  return Math.min(right - left, bottom - top) >= MIN_SIDE_FRACTION;
}

function isConvex(corners) {
  const crossProducts = corners.map(([x0, y0], index) => {
    const [[x1, y1], [x2, y2]] = [corners[(index + 1) % 4], corners[(index + 2) % 4]];
    return (x1 - x0) * (y2 - y1) - (y1 - y0) * (x2 - x1);
  });
  return crossProducts.every((value) => value > 0) || crossProducts.every((value) => value < 0);
}

/** The message for the first shape that the plant file would reject, or an empty string. */
export function validateShapes(shapes, { widthMm, lengthMm }) {
  const emptyShape = shapes.find(({ points }) => points && !hasArea(points));
  if (emptyShape) return `${emptyShape.name} has no area.`;
  const corners = shapes.find(({ kind }) => kind === "geometry")?.points;
  if (!corners) {
    const region = shapes.find(
      ({ kind, points, configuredValue }) => kind === "region" && configuredValue && !points,
    );
    return region ? `The region ${region.name} is in millimetres, so it needs a geometry.` : "";
  }
  if (!isConvex(corners)) return "The geometry's corners must form a convex quadrilateral.";
  return widthMm >= 10 && lengthMm >= 10
    ? ""
    : "Enter the geometry's width and length, each at least 10 mm.";
}

export function formatShapes(shapes, { widthMm, lengthMm }) {
  const lines = shapes
    .filter(({ points, configuredValue }) => points || configuredValue)
    .map(({ kind, name, points, configuredValue }) => {
      if (kind === "geometry")
        return `geometry = ${formatValue({ corners: points, width_mm: widthMm, length_mm: lengthMm })}`;
      const key =
        kind === "crop" ? "crop" : `regions.${/^[\w-]+$/.test(name) ? name : JSON.stringify(name)}`;
      return `${key} = ${formatValue(points ? getBounds(points) : configuredValue)}`;
    });
  return lines.join("\n");
}

/** A number, array or object as an inline TOML value. */
function formatValue(value) {
  if (typeof value === "number") return String(Number(value.toFixed(4)));
  if (Array.isArray(value)) return `[${value.map(formatValue).join(", ")}]`;
  return `{ ${Object.entries(value)
    .map(([key, item]) => `${key} = ${formatValue(item)}`)
    .join(", ")} }`;
}
