// What frame.html gives both pages: the header, and the form that asks for a token.

import { $, onSubmit, options, show } from "./dom.js";

// The word in the header that says how the worker answers.
export function state(text, tone) {
  $("state").className = tone;
  show($("state"), text);
}

// `linked` is the site that the link to the other page names.
export function showSites(sites, current, linked) {
  show($("site"), options([...new Set([...sites, current])]));
  $("site").value = current;
  $("other-page").search = new URLSearchParams({ site: linked });
}

export function askForToken(heading, why) {
  show($("unlock-heading"), heading);
  show($("refusal"), why);
  $("unlock").hidden = false;
}

export function lock(heading, why) {
  sessionStorage.removeItem("token");
  state("Locked", "warn");
  askForToken(heading, why);
  document.querySelector("dialog[open]")?.close();
  document.querySelector("main").hidden = $("site").hidden = true;
  $("token").select();
}

// A link may carry the token after a #, which no server or log sees.
function takeTokenFromLink() {
  if (!location.hash.startsWith("#token=")) return;
  // A token is printable ASCII. Anything else came with the paste, and a header could not carry it.
  const escaped = location.hash.slice("#token=".length);
  const token = escaped.replace(/%([0-9a-f]{2})/gi, (_, code) => String.fromCharCode(parseInt(code, 16)));
  sessionStorage.setItem("token", token.replace(/[^!-~]/g, ""));
  history.replaceState(null, "", location.pathname + location.search);
}

// Calls `refresh` now, and whenever a new token is given.
export function start(refresh) {
  const open = () => { takeTokenFromLink(); refresh(); };
  onSubmit("unlock", () => { sessionStorage.setItem("token", $("token").value.trim()); refresh(); });
  addEventListener("hashchange", open);
  open();
}
