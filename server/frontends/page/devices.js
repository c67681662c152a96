// Lists the devices, with the mean times of a batch in the latest interval that had batches.

import { find, fromTemplate, setBadge, setText, syncList } from "./dom.js";
import { count, duration, joined, size } from "./format.js";

/** @typedef {import("./api.js").Device} Device */

const STAGES = /** @type {const} */ (["h2d", "compute", "d2h"]);

/** @type {Map<string, Device>} The previous poll's totals, by label. */
const previous = new Map();

/** After a gap the daemon may be a new one, whose totals began again. */
export function forgetDeviceTotals() {
  previous.clear();
}

/**
 * @param {HTMLElement} row
 * @param {Device} now
 * @param {Device} [before] Without it, the interval began with the daemon.
 */
function showTimes(row, now, before) {
  const batches = now.batches - (before?.batches ?? 0);
  if (before && batches === 0) return;
  const seconds = STAGES.map((stage) =>
    Math.max(0, now[`${stage}_seconds`] - (before?.[`${stage}_seconds`] ?? 0)),
  );
  const whole = seconds.reduce((sum, part) => sum + part);
  STAGES.forEach((stage, i) => {
    setText(find(`.times .${stage} dd`, row), batches ? duration(seconds[i] / batches) : "–");
    find(`.stages .${stage}`, row).style.setProperty("--share", whole ? seconds[i] / whole : 0);
  });
  row.classList.toggle("unused", batches === 0);
  const basis = batches === 1 ? "The last batch" : `Mean of the last ${count(batches, "batch", "batches")}`;
  setText(find(".basis", row), batches ? basis : "");
}

/**
 * @param {HTMLElement} row
 * @param {Device} device
 */
function fillRow(row, device) {
  setText(find(".label", row), device.label);
  setBadge(find(".badge", row), device.up ? "Up" : "Down", device.up ? "good" : "bad");
  setText(find(".hardware", row), joined(device.name, device.driver));
  setText(
    find(".counts", row),
    joined(
      count(device.batches, "batch", "batches"),
      `${size(device.memory_bytes)} in use`,
      device.restarts > 0 && count(device.restarts, "restart"),
    ),
  );
  const before = previous.get(device.label);
  showTimes(row, device, before && before.batches <= device.batches ? before : undefined);
}

/** @param {Device[]} devices */
export function showDevices(devices) {
  const makeRow = () => fromTemplate("#device-row");
  syncList(find("#devices"), devices, (device) => device.label, makeRow, fillRow);
  previous.clear();
  for (const device of devices) previous.set(device.label, device);
}
