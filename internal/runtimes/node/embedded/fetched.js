// fetch decompresses a body, but leaves the headers that describe its compressed
// form. A handler that answers with both would send a corrupt reply.
"use strict";

const STALE = ["content-encoding", "content-length"];
// fetch decodes a body only if it knows every one of its codings. It knows zstd from undici 7.11.
const CODINGS = ["gzip", "x-gzip", "deflate", "br"];
const [major, minor] = (process.versions.undici ?? "0").split(".").map(Number);
if (major > 7 || (major === 7 && minor >= 11)) CODINGS.push("zstd");

/**
 * The bodies that fetch has decompressed.
 * @type {WeakSet<object>}
 */
const decompressed = new WeakSet();

/**
 * Reports whether a reply's body is decompressed, and remembers it if so.
 * @param {Response} fetched
 */
function noteFetched(fetched) {
  const codings = fetched.headers.get("content-encoding")?.toLowerCase().split(",");
  if (!codings?.every((coding) => CODINGS.includes(coding.trim())) || !fetched.body) return false;
  decompressed.add(fetched.body);
  return true;
}

/**
 * Keeps the stale headers out of every copy. Asking for one by name still tells what the server sent.
 * @param {Response} fetched
 * @returns {Response}
 */
function hideStaleHeaders(fetched) {
  if (!noteFetched(fetched)) return fetched;
  const { headers: sent, clone } = fetched;
  const headers = new Headers(sent);
  for (const name of STALE) headers.delete(name);
  Object.defineProperties(headers, { get: { value: sent.get.bind(sent) }, has: { value: sent.has.bind(sent) } });
  return Object.defineProperties(fetched, {
    headers: { value: headers, configurable: true },
    clone: { value: () => hideStaleHeaders(clone.call(fetched)), configurable: true, writable: true },
  });
}

const nodeFetch = globalThis.fetch;
if (nodeFetch) {
  globalThis.fetch = async function fetch(input, init = undefined) {
    return hideStaleHeaders(await nodeFetch(input, init));
  };
}

/**
 * For headers that were copied by name, or came from a library's own fetch.
 * @param {import("./response.js").Response} response with its headers set
 * @param {any} body
 */
function dropStaleHeaders(response, body) {
  // A string is sent as UTF-8, and so is never compressed.
  if (response.hasHeader("content-encoding") && (typeof body === "string" || decompressed.has(body))) {
    for (const name of STALE) response.removeHeader(name);
  }
}

module.exports = { dropStaleHeaders, noteFetched };
