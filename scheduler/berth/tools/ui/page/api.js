// Talks to `berth ui`. This file's own address starts with the token, so relative ones do too.

const ROOT = new URL("../", import.meta.url);
const GONE =
  "berth ui does not answer. If it has stopped, start it and open the address that it prints.";
const PATIENCE_MS = 30_000;

export async function get(route, query, signal) {
  const signals = [signal, AbortSignal.timeout(PATIENCE_MS)].filter(Boolean);
  const reply = await send(`${route}?${new URLSearchParams(query)}`, AbortSignal.any(signals));
  return reply.json();
}

/** Yields a question's messages. Aborting the signal ends its command. */
export async function* ask(question, signal) {
  const reply = await send("ask", signal, { method: "POST", body: JSON.stringify(question) });
  const reader = reply.body.pipeThrough(new TextDecoderStream()).getReader();
  try {
    for (let rest = ""; ;) {
      const { value, done } = await reader.read().catch(lost);
      if (done) throw new Error(GONE);
      const lines = (rest + value).split("\n");
      rest = lines.pop();
      yield* lines.map((line) => JSON.parse(line));
    }
  } finally {
    // A browser has few connections to one host. A stream that has failed holds none.
    reader.cancel().catch(() => {});
  }
}

async function send(path, signal, options) {
  const reply = await fetch(new URL(path, ROOT), { signal, ...options }).catch(lost);
  if (!reply.ok) throw new Error(await reply.text());
  return reply;
}

function lost(error) {
  throw error.name === "AbortError" ? error : new Error(GONE);
}
