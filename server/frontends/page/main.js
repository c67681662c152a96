// Polls the daemon, and hands its status to the panels.

import { CallError, fetchStatus } from "./api.js";
import { forgetDeviceTotals, showDevices } from "./devices.js";
import { find, setBadge, setText } from "./dom.js";
import { photoModels, showModels } from "./models.js";
import { noteLimits, offerModels, takePhoto } from "./photo.js";
import { listenForPhotos } from "./photo_input.js";
import { offerTextModels } from "./text.js";
import { askForToken, currentToken, setToken } from "./token.js";

const POLL_MS = 1000;

/** @param {import("./api.js").Status} status */
function showStatus(status) {
  setText(find("#version"), status.version);
  setBadge(find("#health"), status.ready ? "Ready" : "Not ready", status.ready ? "good" : "busy");
  showDevices(status.devices);
  showModels(status.models);
  noteLimits(status.models);
  offerModels(photoModels(status.models));
  offerTextModels(status.models);
  showOutage("");
  showPanels(true);
}

/** @param {string} message Empty for none. */
function showOutage(message) {
  setText(find("#outage"), message);
  document.body.classList.toggle("stale", message !== "");
}

/** @param {boolean} shown */
function showPanels(shown) {
  find("#panels").hidden = !shown;
  find("#forget-token").hidden = !shown || !currentToken();
}

/** A tab that nobody sees costs the daemon nothing. */
async function pause() {
  await new Promise((resolve) => setTimeout(resolve, POLL_MS));
  while (document.hidden) {
    await new Promise((resolve) => {
      document.addEventListener("visibilitychange", resolve, { once: true });
    });
  }
}

async function poll() {
  for (;;) {
    try {
      showStatus(await fetchStatus());
    } catch (error) {
      if (!(error instanceof CallError)) throw error;
      forgetDeviceTotals();
      if (error.status === 401) {
        setBadge(find("#health"), "Locked", "plain");
        showOutage("");
        showPanels(false);
        await askForToken(error.message);
        continue;
      }
      setBadge(find("#health"), "Unreachable", "bad");
      showOutage(`${error.message}. The page keeps trying.`);
    }
    await pause();
  }
}

find("#forget-token").addEventListener("click", () => {
  setToken("");
  location.reload();
});
listenForPhotos((photo) => {
  if (!find("#panels").hidden) takePhoto(photo);
});
poll();
