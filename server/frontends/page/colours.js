// Gives each prediction the colour of its class.

// In degrees. It keeps the hues of neighbouring classes far apart.
const GOLDEN_ANGLE = 137.5;

/**
 * The red, green and blue bytes of a PNG's palette.
 * @param {string} base64
 */
function paletteOf(base64) {
  const png = atob(base64);
  /** @type {(start: number, length: number) => Uint8Array} */
  const bytes = (start, length) =>
    Uint8Array.from(png.slice(start, start + length), (letter) => letter.charCodeAt(0));
  // After the signature, each chunk has a length, a type, its data and a checksum.
  for (let at = 8; at + 8 <= png.length; ) {
    const length = new DataView(bytes(at, 4).buffer).getUint32(0);
    if (png.startsWith("PLTE", at + 4)) return bytes(at + 8, length);
    at += 12 + length;
  }
  return new Uint8Array();
}

/**
 * With a mask they are the mask's own, so that the list of findings is its legend.
 * @param {import("./api.js").Answer} answer
 * @returns {string[]} A CSS colour for each prediction.
 */
export function coloursOf(answer) {
  const palette = paletteOf(answer.mask ?? "");
  return answer.predictions.map((prediction) => {
    const number = prediction.class ?? 0;
    const rgb = palette.subarray(3 * number, 3 * number + 3);
    if (rgb.length === 3) return `rgb(${rgb.join(" ")})`;
    return `hsl(${(200 + number * GOLDEN_ANGLE) % 360} 90% 55%)`;
  });
}
