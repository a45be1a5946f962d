// How the pages ask the worker, and where they keep its token.

const PATIENCE_MS = 10_000;
const turns = {};

export function respond(method, path, parameters, json) {
  const token = sessionStorage.getItem("token");
  return fetch(`${path}?${new URLSearchParams(parameters)}`, {
    method,
    headers: { ...(token && { Authorization: `Bearer ${token}` }), ...(json && { "Content-Type": "application/json" }) },
    body: json && JSON.stringify(json),
    signal: AbortSignal.timeout(PATIENCE_MS),
  });
}

// An error has a `status` if the worker itself answered.
export async function send(method, path, parameters, json) {
  const response = await respond(method, path, parameters, json);
  const body = await response.json();
  if (!response.ok) throw Object.assign(new Error(body.error), { status: response.status });
  return body;
}

// Resolves to null when a later request for the same panel has overtaken this one.
export async function newest(panel, request) {
  const turn = (turns[panel] = Symbol());
  await request.catch(() => {});
  return turns[panel] === turn ? request : null;
}

export const ask = (path, parameters, panel = path) => newest(panel, send("GET", path, parameters));

// A link may carry the token after a #, which no server or log sees.
export function takeTokenFromLink() {
  if (!location.hash.startsWith("#token=")) return;
  // A token is printable ASCII. Anything else came with the paste, and a header could not carry it.
  const escaped = location.hash.slice("#token=".length);
  const token = escaped.replace(/%([0-9a-f]{2})/gi, (_, code) => String.fromCharCode(parseInt(code, 16)));
  sessionStorage.setItem("token", token.replace(/[^!-~]/g, ""));
  history.replaceState(null, "", location.pathname + location.search);
}
