// How the pages ask the worker.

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
