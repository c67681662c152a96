// Calls the daemon. Addresses are relative, so that a proxy may put a prefix before them.

import { currentToken } from "./token.js";

/**
 * @typedef {object} Model One version of a model.
 * @property {string} name
 * @property {string} version
 * @property {"READY" | "LOADING" | "UNAVAILABLE" | "UNLOADING"} state
 * @property {string} reason
 * @property {number} queue_items
 * @property {number} requests
 * @property {number} failures
 * @property {string} decoder
 * @property {string} photo_problem
 * @property {number} max_results
 * @property {"" | "embedding" | "reranker" | "classifier"} text_task
 *
 * @typedef {object} Device Its batches and seconds are running totals.
 * @property {string} label
 * @property {string} name
 * @property {string} driver
 * @property {boolean} up
 * @property {number} memory_bytes
 * @property {number} restarts
 * @property {number} batches
 * @property {number} h2d_seconds
 * @property {number} compute_seconds
 * @property {number} d2h_seconds
 *
 * @typedef {{version: string, ready: boolean, models: Model[], devices: Device[]}} Status
 *
 * @typedef {object} Finding
 * @property {string} label
 * @property {number} confidence
 * @property {number} [class]
 * @property {number} [area]
 * @property {[number, number][]} [corners]
 *
 * @typedef {{x_min: number, y_min: number, x_max: number, y_max: number}} Box
 * @typedef {Finding | (Finding & Box)} Prediction
 *
 * @typedef {object} Answer
 * @property {string} decoder
 * @property {number} width
 * @property {number} height
 * @property {Prediction[]} predictions
 * @property {boolean} truncated
 * @property {string} [mask]
 * @property {string} device
 * @property {number} inferenceMs
 * @property {number} processMs
 */

// A frozen or unplugged daemon never closes the connection.
const STATUS_TIMEOUT_MS = 5000;

export class CallError extends Error {
  /**
   * @param {string} message
   * @param {number} [status] Of HTTP, if an answer came.
   */
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

/**
 * @param {string} path
 * @param {RequestInit} options
 * @param {string} [list] The array that a right answer has, unless it is one.
 */
async function call(path, options, list) {
  const token = currentToken();
  let response, text;
  try {
    const headers = token ? { Authorization: `Bearer ${token}` } : undefined;
    response = await fetch(path, { ...options, headers, cache: "no-store" });
    text = await response.text();
  } catch {
    throw new CallError("The daemon does not answer");
  }
  const body = parse(text);
  if (response.ok && Array.isArray(list ? body?.[list] : body)) return body;
  const line = `${response.status} ${response.statusText}`.trim();
  const message = typeof body?.error === "string" ? body.error : `Unexpected answer: ${line}`;
  throw new CallError(message, response.status);
}

/** @param {string} text A proxy's errors are not JSON. */
function parse(text) {
  try {
    return JSON.parse(text);
  } catch {
    return null;
  }
}

/** @returns {Promise<Status>} */
export function fetchStatus() {
  return call("status", { signal: AbortSignal.timeout(STATUS_TIMEOUT_MS) }, "models");
}

/**
 * @param {string} model
 * @param {Blob} photo
 * @param {string} minConfidence Empty for the model's own.
 * @param {number | undefined} maxResults Without it, a detector gives only what Frigate can take.
 * @param {AbortSignal} signal
 * @returns {Promise<Answer>}
 */
export function sendPhoto(model, photo, minConfidence, maxResults, signal) {
  const body = new FormData();
  body.append("image", photo, "photo");
  if (minConfidence) body.append("min_confidence", minConfidence);
  if (maxResults) body.append("max_results", String(maxResults));
  const path = `v1/vision/custom/${encodeURIComponent(model)}`;
  return call(path, { method: "POST", body, signal }, "predictions");
}

/**
 * @param {string} model
 * @param {"embed" | "rerank" | "predict"} route
 * @param {object} request
 * @returns {Promise<any[]>}
 */
export function sendText(model, route, request) {
  const path = `models/${encodeURIComponent(model)}/${route}`;
  return call(path, { method: "POST", body: JSON.stringify(request) });
}
