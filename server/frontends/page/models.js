// Lists the models, a row for each version.

import { find, fromTemplate, setBadge, setText, syncList } from "./dom.js";
import { count, joined } from "./format.js";

/** @typedef {import("./api.js").Model} Model */

const BADGES = /** @type {const} */ ({
  READY: ["Ready", "good"],
  LOADING: ["Loading", "busy"],
  UNLOADING: ["Unloading", "busy"],
  UNAVAILABLE: ["Unavailable", "bad"],
});

/**
 * @param {HTMLElement} row
 * @param {Model} model
 */
function fillRow(row, model) {
  const isReady = model.state === "READY";
  const [state, tone] = BADGES[model.state] ?? [model.state, "plain"];
  setText(find(".name", row), model.name);
  setBadge(find(".badge", row), state, tone);
  setText(
    find(".counts", row),
    joined(
      model.version && `Version ${model.version}`,
      model.decoder || model.text_task,
      isReady && count(model.requests, "request"),
      model.failures > 0 && count(model.failures, "failure"),
      model.queue_items > 0 && `${count(model.queue_items, "item")} waiting`,
    ),
  );
  setText(find(".reason", row), model.reason);
  setText(find(".photo-problem", row), model.photo_problem);
  find("details", row).hidden = !isReady || !model.photo_problem || Boolean(model.text_task);
}

/** @param {Model[]} models */
export function showModels(models) {
  const keyOf = (/** @type {Model} */ model) => `${model.version}/${model.name}`;
  syncList(find("#models"), models, keyOf, () => fromTemplate("#model-row"), fillRow);
  find("#models").hidden = models.length === 0;
  find("#no-models").hidden = models.length > 0;
}

/**
 * The names that take photos. A photo goes to the newest version that is ready.
 * @param {Model[]} models
 */
export function photoModels(models) {
  /** @type {Map<string, Model>} */
  const newest = new Map();
  for (const model of models) {
    const rival = newest.get(model.name);
    if (model.state === "READY" && (!rival || Number(model.version) > Number(rival.version))) {
      newest.set(model.name, model);
    }
  }
  return [...newest.values()]
    .filter((model) => model.decoder && !model.photo_problem)
    .map((model) => model.name);
}
