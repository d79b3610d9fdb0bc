// Talks to Bivy's public API, with the user's Nomad token.

/** @typedef {Record<string, string | number | string[] | undefined>} Query */

const tokenKey = "bivy.token";
// A server that takes a request and never answers must not pass for one with nothing new.
const answerLimitMs = 30_000;

export class ApiError extends Error {
  /**
   * @param {string} code The API's, or "Unreachable".
   * @param {string} message
   */
  constructor(code, message) {
    super(message);
    this.code = code;
  }
}

/**
 * @param {unknown} error
 * @param {string} code
 */
export const hasCode = (error, code) => error instanceof ApiError && error.code === code;

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));

export const hasToken = () => Boolean(sessionStorage.getItem(tokenKey));

/** @param {string} token Empty to forget it. */
export function setToken(token) {
  if (token) sessionStorage.setItem(tokenKey, token);
  else sessionStorage.removeItem(tokenKey);
}

/**
 * @param {string[]} path The segments after /v1/.
 * @param {Query} query
 * @param {RequestInit} init
 */
export function newRequest(path, query, init) {
  const url = new URL(`../v1/${path.map(encodeURIComponent).join("/")}`, location.href);
  for (const [name, values] of Object.entries(query)) {
    for (const value of [values ?? []].flat()) url.searchParams.append(name, String(value));
  }
  // To follow a redirect would take the token along, wherever it leads.
  const request = new Request(url, { ...init, cache: "no-store", redirect: "manual" });
  const token = sessionStorage.getItem(tokenKey);
  if (token) request.headers.set("X-Nomad-Token", token);
  return request;
}

/**
 * Returns a successful reply with its body unread, or throws an ApiError.
 * @param {string[]} path
 * @param {Query} query
 * @param {AbortSignal} signal
 */
export async function open(path, query, signal) {
  const reply = await fetch(newRequest(path, query, { signal })).catch(() => {
    throw new ApiError("Unreachable", `No answer from ${location.origin}.`);
  });
  if (reply.ok) return reply;
  const body = await reply.json().catch(() => null);
  if (body?.code) throw new ApiError(body.code, body.message);
  throw new ApiError("Unreachable", `Something in front of the API answered with ${reply.status || "a redirect"}.`);
}

/**
 * @param {string[]} path
 * @param {Query} query
 * @param {AbortSignal} signal
 * @returns {Promise<any>}
 */
export async function get(path, query, signal) {
  const reply = await open(path, query, AbortSignal.any([signal, AbortSignal.timeout(answerLimitMs)]));
  const body = await reply.json();
  signal.throwIfAborted();
  return body;
}

/**
 * Yields a reply's text as it arrives.
 * @param {Response} reply
 */
export async function* textOf(reply) {
  const reader = reply.body?.pipeThrough(new TextDecoderStream()).getReader();
  if (!reader) return;
  for (let piece = await reader.read(); !piece.done; piece = await reader.read()) yield piece.value;
}
