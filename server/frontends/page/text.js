// Ranks texts by a query, or classifies one, with a text model.

import { CallError, sendText } from "./api.js";
import { find, fromTemplate, setText, syncList } from "./dom.js";

/** @typedef {{label: string, score: number}} Result */

/** @type {HTMLSelectElement} */
const chooser = find("#text-model");
/** @type {Map<string, string>} By model. */
let tasks = new Map();
let latest = 0;

/** @type {Record<string, (model: string, query: string, texts: string[]) => Promise<Result[]>>} */
const RUNNERS = {
  async embedding(model, query, texts) {
    const [first, ...others] = await sendText(model, "embed", { inputs: [query, ...texts] });
    /** @param {number[]} vector */
    const cosine = (vector) => vector.reduce((sum, value, i) => sum + value * first[i], 0);
    return others.map((vector, i) => ({ label: texts[i], score: cosine(vector) }));
  },
  async reranker(model, query, texts) {
    const ranks = await sendText(model, "rerank", { query, texts });
    return ranks.map(({ index, score }) => ({ label: texts[index], score }));
  },
  classifier: (model, query) => sendText(model, "predict", { inputs: query }),
};

/** @param {Result} result */
function rowOf(result) {
  const row = fromTemplate("#text-row");
  setText(find(".label", row), result.label);
  setText(find(".score", row), result.score.toFixed(3));
  return row;
}

function fitFields() {
  const compares = tasks.get(chooser.value) !== "classifier";
  find("#texts-field").hidden = !compares;
  find("#texts").required = compares;
}

/** @param {SubmitEvent} event */
async function run(event) {
  event.preventDefault();
  const turn = ++latest;
  const texts = find("#texts").value.split("\n").filter((/** @type {string} */ line) => line.trim());
  setText(find("#text-error"), "");
  find("#text-results").replaceChildren();
  try {
    const runner = RUNNERS[tasks.get(chooser.value) ?? "embedding"];
    const results = await runner(chooser.value, find("#query").value, texts);
    results.sort((a, b) => b.score - a.score);
    if (turn === latest) find("#text-results").replaceChildren(...results.map(rowOf));
  } catch (error) {
    if (!(error instanceof CallError)) throw error;
    if (turn === latest) setText(find("#text-error"), error.message);
  }
}

/** @param {import("./api.js").Model[]} models */
export function offerTextModels(models) {
  tasks = new Map(models.filter((model) => model.text_task).map((m) => [m.name, m.text_task]));
  syncList(chooser, [...tasks.keys()], (name) => name, () => new Option(), (option, name) => {
    if (option.getAttribute("value") !== name) option.value = name;
    setText(option, name);
  });
  find("#text-panel").hidden = tasks.size === 0;
  fitFields();
}

chooser.addEventListener("change", fitFields);
find("#text-panel").addEventListener("submit", run);
