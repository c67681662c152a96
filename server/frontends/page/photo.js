// Sends the image to the chosen model whenever either changes, and shows the answer.

import { CallError, sendPhoto } from "./api.js";
import { coloursOf } from "./colours.js";
import { find, setText, syncList } from "./dom.js";
import { listFindings } from "./findings.js";
import { count, joined } from "./format.js";
import { clearDrawing, draw, highlight, showPicture } from "./picture.js";

/** @type {HTMLSelectElement} */
const chooser = find("#model");

/** @type {File | undefined} */
let photo;
/** Whether the browser can show the photo. It reads no arithmetic JPEG, for one. */
let isShown = Promise.resolve(false);
/** The model that was picked or used. It stays chosen while it is away, as during a restart. */
let chosen = "";
let latest = new AbortController();
/** @type {Map<string, number>} By model. */
const maxResults = new Map();

/**
 * @param {import("./api.js").Answer} answer
 * @param {boolean} hasPicture
 */
function showAnswer(answer, hasPicture) {
  const colours = coloursOf(answer);
  draw(answer, colours);
  listFindings(answer.predictions, colours, highlight);
  const found = answer.predictions.length;
  setText(
    find("#summary"),
    joined(
      found ? count(found, "finding") : "Nothing found",
      answer.truncated && answer.decoder !== "classes" && "More were found",
      `${answer.width} × ${answer.height} pixels`,
      `${answer.inferenceMs} ms on ${answer.device}`,
      `${answer.processMs} ms in all`,
      !hasPicture && "This browser cannot show the photo",
    ),
  );
}

async function run() {
  if (!photo) return;
  latest.abort();
  latest = new AbortController();
  const { signal } = latest;
  chosen = chooser.value;
  clearDrawing();
  find("#findings").replaceChildren();
  setText(find("#photo-error"), "");
  setText(find("#summary"), chosen ? "Working…" : "Waiting for a model that takes photos");
  if (!chosen) return;
  find("#stage").classList.add("waiting");
  try {
    const least = find("#min-confidence").value;
    const answer = await sendPhoto(chosen, photo, least, maxResults.get(chosen), signal);
    const hasPicture = await isShown;
    if (!signal.aborted) showAnswer(answer, hasPicture);
  } catch (error) {
    if (!(error instanceof CallError)) throw error;
    if (signal.aborted) return;
    setText(find("#summary"), "");
    setText(find("#photo-error"), error.message);
  } finally {
    if (!signal.aborted) find("#stage").classList.remove("waiting");
  }
}

/** @param {File} file */
export function takePhoto(file) {
  photo = file;
  isShown = showPicture(file);
  find("#again").hidden = false;
  run();
}

/** @param {import("./api.js").Model[]} models */
export function noteLimits(models) {
  for (const model of models) {
    if (model.state === "READY") maxResults.set(model.name, model.max_results);
  }
}

/** @param {string[]} names Of the models that take photos now. */
export function offerModels(names) {
  const choices = names.map((name) => ({ name, text: name }));
  if (chosen && !names.includes(chosen)) choices.push({ name: chosen, text: `${chosen} (away)` });
  if (choices.length === 0) choices.push({ name: "", text: "No model takes photos" });
  syncList(chooser, choices, (choice) => choice.name, () => new Option(), (option, choice) => {
    if (option.getAttribute("value") !== choice.name) option.value = choice.name;
    setText(option, choice.text);
  });
  if (chosen && chooser.value !== chosen) chooser.value = chosen;
  if (!chosen && names.length > 0) run();
}

chooser.addEventListener("change", () => {
  chosen = chooser.value;
  run();
});
find("#min-confidence").addEventListener("change", run);
find("#again").addEventListener("click", run);
