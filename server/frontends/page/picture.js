// Shows the image, and draws an answer over it. Lines and tags keep their size at any scale.

import { find, setText } from "./dom.js";
import { percent } from "./format.js";

/**
 * @typedef {import("./api.js").Answer} Answer
 * @typedef {import("./api.js").Finding & import("./api.js").Box} Located
 */

const SVG = "http://www.w3.org/2000/svg";

/** @type {HTMLImageElement} */
const image = find("#photo");
/** @type {HTMLElement} */
const overlay = find("#overlay");

/**
 * @param {number} width
 * @param {number} height
 */
function showFrame(width, height) {
  find("#frame").style.setProperty("--aspect", width / height);
  find("#frame").hidden = false;
  find("#invitation").hidden = true;
}

/**
 * The browser follows the EXIF orientation, as the daemon does.
 * @param {Blob} photo
 * @returns {Promise<boolean>} Whether the browser could read it.
 */
export function showPicture(photo) {
  URL.revokeObjectURL(image.src);
  image.hidden = true;
  return new Promise((resolve) => {
    image.onload = () => {
      image.hidden = false;
      showFrame(image.naturalWidth, image.naturalHeight);
      resolve(true);
    };
    image.onerror = () => {
      find("#frame").hidden = true;
      find("#invitation").hidden = false;
      resolve(false);
    };
    // Under its own type, an SVG that is opened in a new tab would be a page of this origin.
    image.src = URL.createObjectURL(new Blob([photo], { type: "application/octet-stream" }));
  });
}

/** @param {Located} found */
function outlineOf(found) {
  const { x_min: left, y_min: top, x_max: right, y_max: bottom } = found;
  const corners = found.corners ?? [[left, top], [right, top], [right, bottom], [left, bottom]];
  const outline = document.createElementNS(SVG, "polygon");
  outline.setAttribute("points", corners.join(" "));
  return outline;
}

/**
 * @param {string} className
 * @param {string} [text]
 */
function span(className, text = "") {
  return Object.assign(document.createElement("span"), { className, textContent: text });
}

/**
 * A tag stands on its box, and grows towards the side that has more room.
 * @param {Located} found
 * @param {Answer} answer
 */
function tagOf(found, answer) {
  const tag = span("tag");
  const label = Object.assign(span("label", found.label), { dir: "auto" });
  tag.append(label, span("confidence", percent(found.confidence)));
  const before = (100 * found.x_min) / answer.width;
  const after = 100 - (100 * found.x_max) / answer.width;
  const [side, margin] = before < 50 ? ["left", before] : ["right", after];
  tag.style.setProperty(side, `${margin}%`);
  tag.style.maxWidth = `min(${100 - margin}%, 18rem)`;
  tag.style.top = `max(0px, ${(100 * found.y_min) / answer.height}% - 1.5rem)`;
  return tag;
}

/** @param {Answer} answer */
function captionOf({ decoder, predictions: [best] }) {
  if (!best || "x_min" in best) return "";
  return decoder === "ctc" ? best.label : `${best.label} · ${percent(best.confidence)}`;
}

export function clearDrawing() {
  overlay.replaceChildren();
  setText(find("#caption"), "");
}

/**
 * @param {Answer} answer
 * @param {string[]} colours
 */
export function draw(answer, colours) {
  showFrame(answer.width, answer.height);
  setText(find("#caption"), captionOf(answer));
  if (answer.mask) {
    const src = `data:image/png;base64,${answer.mask}`;
    overlay.append(Object.assign(new Image(), { className: "mask", alt: "", src }));
  }
  const outlines = overlay.appendChild(document.createElementNS(SVG, "svg"));
  outlines.setAttribute("viewBox", `0 0 ${answer.width} ${answer.height}`);
  outlines.setAttribute("preserveAspectRatio", "none");
  // Backwards, so that the first prediction is on top.
  for (const [index, found] of [...answer.predictions.entries()].reverse()) {
    if (!("x_min" in found)) continue;
    /** @type {(SVGElement | HTMLElement)[]} */
    const marks = [outlines.appendChild(outlineOf(found))];
    // Text lines all have the same label, and tags would hide the text.
    if (!found.corners) marks.push(overlay.appendChild(tagOf(found, answer)));
    for (const mark of marks) {
      mark.dataset.finding = String(index);
      mark.style.setProperty("--colour", colours[index]);
    }
  }
}

/**
 * @param {number} index Of a prediction.
 * @param {boolean} on
 */
export function highlight(index, on) {
  for (const mark of overlay.querySelectorAll(`[data-finding="${index}"]`)) {
    mark.classList.toggle("chosen", on);
  }
}
