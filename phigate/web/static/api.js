// The HTTP gate. Addresses are relative, so the dashboard also works behind a proxy that adds a path.

const TOKEN = "phigate-token";

export const hasToken = () => sessionStorage.getItem(TOKEN) !== null;
export const setToken = (token) => (token ? sessionStorage.setItem(TOKEN, token) : sessionStorage.removeItem(TOKEN));

async function request(route, query, options) {
  const headers = { "Content-Type": "application/json" };
  if (hasToken()) headers.Authorization = `Bearer ${sessionStorage.getItem(TOKEN)}`;
  const response = await fetch(`v1/${route}?${new URLSearchParams(query)}`, { headers, ...options });
  if (response.ok) return response;
  const { error } = await response.json().catch(() => ({ error: `HTTP ${response.status}` }));
  throw Object.assign(new Error(error), { status: response.status });
}

export async function read(route, query = {}) {
  return (await request(route, query, { signal: AbortSignal.timeout(15_000) })).json();
}

export async function send(event) {
  await request("events", {}, { method: "POST", body: JSON.stringify(event) });
}

/** Resolves once the stream is live, to its [topic, message] pairs. EventSource could not send the token. */
export async function follow(world, topics, signal) {
  const query = [["world", world], ...topics.map((topic) => ["topic", topic])];
  return messages((await request("stream", query, { signal })).body.pipeThrough(new TextDecoderStream()).getReader());
}

async function* messages(reader) {
  let rest = "";
  for (let chunk; !(chunk = await reader.read()).done; ) {
    const events = (rest + chunk.value).split("\n\n");
    rest = events.pop();
    for (const [topic, data] of events.map((event) => event.split("\n"))) {
      if (data) yield [topic.slice("event: ".length), JSON.parse(data.slice("data: ".length))];
    }
  }
}
