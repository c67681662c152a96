// Image input: file picker, camera, drop and paste.

import { find } from "./dom.js";

/** @param {(photo: File) => void} take */
export function listenForPhotos(take) {
  /** @param {FileList | null | undefined} files */
  function takeFirst(files) {
    if (!files?.length) return;
    take([...files].find((file) => file.type.startsWith("image/")) ?? files[0]);
  }

  find("#choose").addEventListener("click", () => find("#file").click());
  find("#invitation").addEventListener("click", () => find("#file").click());
  find("#shoot").addEventListener("click", () => find("#camera").click());
  for (const input of [find("#file"), find("#camera")]) {
    input.addEventListener("change", () => {
      takeFirst(input.files);
      // Otherwise choosing the same file again fires no change event.
      input.value = "";
    });
  }

  document.addEventListener("paste", (event) => takeFirst(event.clipboardData?.files));

  // The whole window takes drops, as a near miss would make the browser open the file instead.
  document.addEventListener("dragover", (event) => {
    if (!event.dataTransfer?.types.includes("Files")) return;
    event.preventDefault();
    document.body.classList.add("dragging");
  });
  document.addEventListener("dragleave", (event) => {
    if (!event.relatedTarget) document.body.classList.remove("dragging");
  });
  document.addEventListener("drop", (event) => {
    document.body.classList.remove("dragging");
    if (!event.dataTransfer?.files.length) return;
    event.preventDefault();
    takeFirst(event.dataTransfer.files);
  });
}
