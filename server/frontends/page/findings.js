// Lists the predictions as text, for screen readers and for labels that the drawing truncates.

import { find, fromTemplate, setText } from "./dom.js";
import { percent } from "./format.js";

/** @typedef {import("./api.js").Prediction} Prediction */

/** @param {Prediction} found */
function placeOf(found) {
  if (found.area !== undefined) return `${percent(found.area)} of the photo`;
  if (!("x_min" in found)) return "";
  const size = `${found.x_max - found.x_min} × ${found.y_max - found.y_min}`;
  return `${size} at ${found.x_min}, ${found.y_min}`;
}

/**
 * @param {Prediction[]} predictions
 * @param {string[]} colours
 * @param {(index: number, on: boolean) => void} highlight
 */
export function listFindings(predictions, colours, highlight) {
  const rows = predictions.map((found, index) => {
    const row = fromTemplate("#finding-row");
    setText(find(".label", row), found.label);
    setText(find(".confidence", row), percent(found.confidence));
    setText(find(".place", row), placeOf(found));
    row.style.setProperty("--colour", colours[index]);
    row.style.setProperty("--confidence", `${100 * found.confidence}%`);
    // Unlike pointer events, these last beyond a tap.
    row.addEventListener("mouseenter", () => highlight(index, true));
    row.addEventListener("mouseleave", () => highlight(index, false));
    return row;
  });
  find("#findings").replaceChildren(...rows);
}
