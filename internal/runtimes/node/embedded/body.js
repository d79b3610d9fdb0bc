// Fills in request.body for the types that Fission parses. Others stay streams, and small ones get a rawBody too.
"use strict";

const querystring = require("node:querystring");
const { stripBOM } = require("./text.js");

/** @typedef {import("./request.js").Request} Request */
/** @typedef {{status: number, message: string}} Refusal */

const PARSED_TYPE = /^(?:text\/|application\/(?:(?:[\w.-]+\+)?json|x-www-form-urlencoded|octet-stream)\s*(?:;|$))/i;
const FORM = "application/x-www-form-urlencoded";
// The router limits only the compressed size.
const MAX_INFLATED = 32 << 20;
const MAX_HELD = 1 << 20;
// The sender of a chunked body may be waiting for an answer before it sends the rest.
const CHUNKED_HOLD_MS = 250;
const CUT_SHORT = { status: 400, message: "The request body was cut short" };

/**
 * Calls done when the handler may start.
 * @param {Request} request
 * @param {(refusal?: Refusal) => void} done
 */
function prepareBody(request, done) {
  const { headers } = request;
  const length = headers["content-length"];
  if (length === undefined && headers["transfer-encoding"] === undefined) done();
  else if (PARSED_TYPE.test(headers["content-type"] ?? "")) parseBody(request, done);
  else if (Number(length) > MAX_HELD) done();
  else holdBody(request, done, length === undefined);
}

/**
 * Copies a small body as the HTTP parser delivers it, which leaves the stream unread for the handler.
 * @param {Request} request
 * @param {(refusal?: Refusal) => void} done
 * @param {boolean} chunked
 */
function holdBody(request, done, chunked) {
  const { push } = request;
  /** @type {Buffer[]} */
  const chunks = [];
  let size = 0;
  /** @param {Refusal} [refusal] */
  const release = (refusal) => {
    clearTimeout(timer);
    request.off("close", cut);
    request.push = push;
    // The handler must not run inside the parser.
    process.nextTick(done, refusal);
  };
  const cut = () => release(CUT_SHORT);
  const timer = chunked ? setTimeout(release, CHUNKED_HOLD_MS) : undefined;
  request.on("close", cut);
  request.push = (chunk) => {
    push.call(request, chunk);
    if (chunk === null) request.rawBody = Buffer.concat(chunks);
    else chunks.push(chunk);
    if (chunk === null || (size += chunk.length) > MAX_HELD) release();
    return true;
  };
}

/**
 * @param {Request} request
 * @param {(refusal?: Refusal) => void} done
 */
function parseBody(request, done) {
  /** @type {Buffer[]} */
  let chunks = [];
  const cut = () => done(CUT_SHORT);
  request.on("data", (chunk) => chunks.push(chunk));
  request.on("close", cut);
  request.on("end", () => {
    request.off("close", cut);
    try {
      request.rawBody = inflate(chunks.length === 1 ? chunks[0] : Buffer.concat(chunks), request.headers["content-encoding"]);
      chunks = [];
      const type = String(request.headers["content-type"]).toLowerCase();
      if (type === FORM) decodeOnUse(request, request.rawBody);
      else request.body = decode(request.rawBody, type);
    } catch (error) {
      const { code, message } = Object(error);
      return done({ status: code === "ERR_BUFFER_TOO_LARGE" ? 413 : 400, message: `The request body cannot be read: ${message}` });
    }
    done();
  });
}

/**
 * curl calls any upload a form, and parsing a large one takes many times its size in memory.
 * @param {Request} request
 * @param {Buffer} bytes
 */
function decodeOnUse(request, bytes) {
  Object.defineProperty(request, "body", {
    get: () => (request.body = decode(bytes, FORM)),
    set(value) {
      Object.defineProperty(request, "body", { value, writable: true });
    },
  });
}

/**
 * @param {Buffer} bytes
 * @param {string} [encoding]
 */
function inflate(bytes, encoding = "identity") {
  if (encoding === "identity") return bytes;
  if (!/^(gzip|deflate)$/i.test(encoding)) throw new Error(`unsupported Content-Encoding "${encoding}"`);
  return require("node:zlib").unzipSync(bytes, { maxOutputLength: MAX_INFLATED });
}

/**
 * @param {Buffer} bytes
 * @param {string} type
 */
function decode(bytes, type) {
  if (type.startsWith("application/octet-stream")) return bytes;
  const charset = /charset="?([\w-]+)/.exec(type)?.[1] ?? "utf-8";
  const text = charset === "utf-8" ? bytes.toString() : new TextDecoder(charset).decode(bytes);
  if (type.startsWith("text/")) return text;
  if (type.startsWith(FORM)) return querystring.parse(text, "&", "=", { maxKeys: 0 });
  return text ? JSON.parse(stripBOM(text)) : {};
}

module.exports = { prepareBody };
