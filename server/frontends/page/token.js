// Asks for the token, and keeps it for as long as the tab is open.

import { find, setText } from "./dom.js";

// Daemons behind one proxy share an origin, and must not be sent each other's tokens.
const KEY = `inferry token ${location.pathname}`;

let token = "";
try {
  token = sessionStorage.getItem(KEY) ?? "";
} catch {
  // A browser that blocks cookies blocks storage too. The token then lasts until a reload.
}

export function currentToken() {
  return token;
}

/** @param {string} value Empty to forget it. */
export function setToken(value) {
  token = value;
  try {
    if (value) sessionStorage.setItem(KEY, value);
    else sessionStorage.removeItem(KEY);
  } catch {
    // As above.
  }
}

/**
 * Shows the form until a token is entered.
 * @param {string} refusal The daemon's, which is shown if a token had been sent.
 */
export async function askForToken(refusal) {
  const form = find("#token-form");
  const input = find("#token");
  form.hidden = false;
  setText(find("#token-error"), token ? refusal : "");
  setToken("");
  input.focus();
  await new Promise((resolve) => {
    form.onsubmit = (/** @type {Event} */ event) => resolve(event.preventDefault());
  });
  setToken(input.value.trim());
  form.reset();
  form.hidden = true;
}
