// Puts data into the document. Names, labels and errors enter only as text, never as markup.

/**
 * @param {string} selector
 * @param {ParentNode} [parent]
 * @returns {any} The first match, whose type only the caller knows.
 */
export function find(selector, parent = document) {
  return parent.querySelector(selector);
}

/**
 * @param {string} selector Of a template.
 * @returns {HTMLElement}
 */
export function fromTemplate(selector) {
  return find(selector).content.firstElementChild.cloneNode(true);
}

/**
 * Leaves equal text alone, so that a poll neither ends a selection nor makes a screen reader repeat.
 * @param {Element} element
 * @param {string} text
 */
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/**
 * @param {HTMLElement} badge
 * @param {string} text
 * @param {"good" | "busy" | "bad" | "plain"} tone
 */
export function setBadge(badge, text, tone) {
  setText(badge, text);
  badge.dataset.tone = tone;
}

/**
 * Gives a list one child for each item. Children outlive a poll, and so do their focus and state.
 * @template T
 * @param {HTMLElement} list
 * @param {T[]} items
 * @param {(item: T) => string} keyOf
 * @param {() => HTMLElement} make
 * @param {(child: any, item: T) => void} fill
 */
export function syncList(list, items, keyOf, make, fill) {
  const wanted = new Set(items.map(keyOf));
  const kept = new Map();
  for (const child of [...list.children]) {
    const key = child.getAttribute("data-key") ?? "";
    if (wanted.has(key)) kept.set(key, child);
    else child.remove();
  }
  items.forEach((item, place) => {
    const child = kept.get(keyOf(item)) ?? make();
    child.dataset.key = keyOf(item);
    fill(child, item);
    if (list.children[place] !== child) list.insertBefore(child, list.children[place] ?? null);
  });
}
