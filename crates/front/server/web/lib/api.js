// The page's whole use of the server: its public tools, and its stream of events.

const TOKEN = "reswarm.token";
const RECONNECT_MS = 1500;

export class Refusal extends Error {
  /** @param {Failure} failure */
  constructor(failure) {
    super(failure.message);
    this.code = failure.code;
    this.hint = failure.hint;
  }
}

/** @param {string} token */
export function keepToken(token) {
  localStorage.setItem(TOKEN, token);
}

/** Trades a one-time code for the token. If that fails, the page asks for the token. @param {string} code */
export async function logIn(code) {
  const init = { method: "POST", headers: { authorization: `Bearer ${code}` } };
  const response = await fetch("/api/v1/login", init).catch(() => undefined);
  if (response?.ok) keepToken((await response.json()).token);
}

/** @param {string} path @param {RequestInit} init */
async function request(path, init) {
  const token = localStorage.getItem(TOKEN);
  const headers = new Headers(token ? { authorization: `Bearer ${token}` } : {});
  const response = await fetch(`/api/v1/${path}`, { ...init, headers }).catch((error) => {
    const hint = "start it again; nothing is lost";
    throw init.signal?.aborted
      ? error
      : new Refusal({ code: "offline", message: "the server does not answer", hint });
  });
  if (response.ok) return response;
  const { error } = await response.json();
  if (response.status !== 401) throw new Refusal(error);
  const hint = "if it has been started again, open the new address that it printed";
  throw new Refusal({ code: "unauthorized", message: "the server does not know this token", hint });
}

/**
 * Aborting also stops the server's work on it.
 * @template {keyof Results} T
 * @param {T} tool @param {object} input @param {AbortSignal} [signal]
 * @returns {Promise<Results[T]>}
 */
export async function call(tool, input, signal) {
  const body = JSON.stringify(input);
  return (await request(`tools/${encodeURIComponent(tool)}`, { method: "POST", body, signal })).json();
}

/** @param {(news: News) => void} hear @param {AbortSignal} signal */
async function read(hear, signal) {
  const { body } = await request("events", { signal });
  const reader = body?.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let chunk = await reader?.read(); chunk && !chunk.done; chunk = await reader?.read()) {
    const lines = (rest + chunk.value).split("\n");
    rest = lines.pop() ?? "";
    for (const line of lines.filter((it) => it.startsWith("data:"))) hear(JSON.parse(line.slice(5)));
  }
}

/**
 * A browser has only six connections to a server, so a tab that is hidden gives its own up.
 * @param {(news: News) => void} hear @param {(isRefused: boolean) => void} lost
 */
export function listen(hear, lost) {
  let control = new AbortController();
  const connect = async () => {
    control.abort();
    control = new AbortController();
    const { signal } = control;
    while (!document.hidden && !signal.aborted) {
      const code = await read(hear, signal).catch((error) => error.code);
      if (signal.aborted) return;
      lost(code === "unauthorized");
      await new Promise((resume) => setTimeout(resume, RECONNECT_MS));
    }
  };
  document.addEventListener("visibilitychange", connect);
  connect();
}
