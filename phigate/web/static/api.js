// The HTTP gate. Addresses are relative, so the desk also works behind a proxy that adds a path.

const TOKEN = "phigate-token";
const READ_MS = 15_000;
const CONTROL_SECONDS = 20;

export const hasToken = () => sessionStorage.getItem(TOKEN) !== null;
export const setToken = (token) => (token ? sessionStorage.setItem(TOKEN, token) : sessionStorage.removeItem(TOKEN));

/** Parameters that are empty or missing are left out. */
export const queryString = (query) => `${new URLSearchParams(Object.entries(query).filter(([, value]) => value))}`;

/** For `catch`: makes null of an error with one of these statuses. */
export const unless =
  (...statuses) =>
  (error) =>
    statuses.includes(error.status) ? null : Promise.reject(error);

export const read = (route, query = {}) => request(route, query, { signal: AbortSignal.timeout(READ_MS) });

/** Resolves once the gate has applied an operator's event. */
export const control = (event) => post("control", { timeout: CONTROL_SECONDS }, event);

/** Resolves once any other event is in the log. */
export const report = (event) => post("events", {}, event);

function post(route, query, event) {
  const id = [...crypto.getRandomValues(new Uint32Array(4))].map((part) => part.toString(16)).join("");
  const signal = AbortSignal.timeout(1000 * CONTROL_SECONDS + READ_MS);
  return request(route, query, { method: "POST", body: JSON.stringify({ ...event, id }), signal });
}

/** An error has a `status` only if there was a reply. */
async function request(route, query, options) {
  const headers = { "Content-Type": "application/json" };
  if (hasToken()) headers.Authorization = `Bearer ${sessionStorage.getItem(TOKEN)}`;
  const response = await fetch(`v1/${route}?${queryString(query)}`, { headers, ...options });
  if (response.ok) return JSON.parse(await response.text(), keepingDigits);
  const { error } = await response.json().catch(() => ({}));
  throw Object.assign(new Error(error ?? `HTTP ${response.status}`), { status: response.status });
}

/** JavaScript would round a 64-bit account number, and the operator would read another one. */
const keepingDigits = (_, value, context) =>
  Number.isInteger(value) && !Number.isSafeInteger(value) && context ? JSON.rawJSON(context.source) : value;
