// What the desk's dialogs share, and the one that asks "are you sure?".

import { $, show } from "./dom.js";
import { trouble } from "./words.js";

// Opens `dialog`, and resolves to what `write` gives, or to null if the editor cancels. A failure keeps it open.
export function submitted(dialog, write) {
  const form = dialog.querySelector("form"), fault = form.querySelector("[role=alert]"), name = form.elements.by;
  let result = null, isWriting = false;
  name.value = localStorage.getItem("editor") ?? "";
  show(fault);
  form.querySelector("[data-close]").onclick = () => isWriting || dialog.close();
  dialog.oncancel = (event) => isWriting && event.preventDefault();
  form.onsubmit = async (event) => {
    event.preventDefault();
    if (isWriting) return;
    isWriting = true;
    form.setAttribute("aria-busy", true);
    localStorage.setItem("editor", name.value.trim());
    try {
      result = await write(name.value.trim());
      dialog.close();
    } catch (error) {
      show(fault, trouble(error), !error.status && " The change may have been made, so look before you try again.");
    }
    isWriting = false;
    form.removeAttribute("aria-busy");
  };
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(result)));
}

export function confirmed({ question, consequence, answer, needsName = false }, write) {
  const name = $("confirming").querySelector("[name=by]");
  name.disabled = name.closest(".fields").hidden = !needsName;
  show($("question"), question);
  show($("consequence"), consequence);
  show($("confirm"), answer);
  return submitted($("confirming"), write);
}
