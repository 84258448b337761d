// Parses a temperature field, and maps it to colours.

// Evenly spaced from cold to hot. Lightness increases monotonically, for colour-blind users.
const COLOUR_STOPS = [
  [12, 10, 28],
  [72, 22, 96],
  [160, 44, 88],
  [226, 98, 44],
  [248, 178, 48],
  [252, 248, 190],
];
const LEVEL_COUNT = 256;
const PALETTE = Uint8ClampedArray.from({ length: LEVEL_COUNT * 3 }, (_, index) => {
  const position = (Math.floor(index / 3) / LEVEL_COUNT) * (COLOUR_STOPS.length - 1);
  const [lower, upper] = COLOUR_STOPS.slice(Math.floor(position)).map((stop) => stop[index % 3]);
  return lower + (upper - lower) * (position % 1);
});
const RANGE_STEP_K = 10;
const RANGE_SAMPLE_COUNT = 4001;

export const CSS_GRADIENT = `linear-gradient(to right, ${COLOUR_STOPS.map((stop) => `rgb(${stop})`)})`;

/** Parses the service's .npy format: version 1, float32, row-major. */
export function parseField(buffer) {
  const dataOffset = 10 + new DataView(buffer).getUint16(8, true);
  const header = new TextDecoder().decode(buffer.slice(10, dataOffset));
  const [, height, width] = /'<f4'.*False.*\((\d+), (\d+)\)/.exec(header).map(Number);
  return { width, height, kelvin: new Float32Array(buffer, dataOffset, width * height) };
}

/**
 * Returns `[lowK, highK]`, which covers most pixels and the values of `includedK`.
 * The previous range is kept while it fits, so that colours are stable.
 */
export function computeColourRange(fields, previousRange, includedK) {
  const samples = fields.flatMap(({ kelvin }) => {
    // Golden-ratio sampling: a fixed stride could alias to one column.
    const getSample = (_, index) =>
      kelvin[Math.floor(((index * 0.6180339887) % 1) * kelvin.length)];
    return Array.from({ length: RANGE_SAMPLE_COUNT }, getSample).filter(Number.isFinite);
  });
  if (!samples.length) return previousRange;
  const sorted = Float32Array.from(samples).sort();
  const quantilesK = [0.02, 0.998].map((quantile) => sorted[Math.floor(quantile * sorted.length)]);
  const boundsK = [...quantilesK, ...includedK.filter(Number.isFinite)];
  const [lowK, highK] = [Math.min(...boundsK), Math.max(...boundsK)];
  const isContained = previousRange && previousRange[0] <= lowK && highK <= previousRange[1];
  const maxSpanK = (highK - lowK) * 1.5 + 4 * RANGE_STEP_K;
  if (isContained && previousRange[1] - previousRange[0] < maxSpanK) return previousRange;
  return [
    Math.floor(lowK / RANGE_STEP_K - 0.5) * RANGE_STEP_K,
    Math.ceil(highK / RANGE_STEP_K + 0.5) * RANGE_STEP_K,
  ];
}

/** NaN pixels are transparent. */
export function applyColormap({ width, height, kelvin }, [lowK, highK]) {
  const image = new ImageData(width, height);
  kelvin.forEach((value, pixelIndex) => {
    if (Number.isNaN(value)) return;
    const unclampedLevel = Math.floor(((value - lowK) / (highK - lowK)) * LEVEL_COUNT);
    const level = Math.max(0, Math.min(LEVEL_COUNT - 1, unclampedLevel));
    for (let channel = 0; channel < 3; channel += 1)
      image.data[pixelIndex * 4 + channel] = PALETTE[level * 3 + channel];
    image.data[pixelIndex * 4 + 3] = 255;
  });
  return image;
}
