// Fills in request.body for the types that Fission parses. Others stay streams.
"use strict";

const querystring = require("node:querystring");

/** @typedef {import("./request.js").Request} Request */
/** @typedef {{status: number, message: string}} Refusal */

const PARSED_TYPE = /^(?:text\/|application\/(?:(?:[\w.-]+\+)?json|x-www-form-urlencoded|octet-stream)\s*(?:;|$))/i;
// The router limits only the compressed size.
const MAX_INFLATED = 32 << 20;

/** @param {Request} request */
function hasParsedBody({ headers }) {
  const type = headers["content-type"];
  return type !== undefined && (headers["content-length"] ?? headers["transfer-encoding"]) !== undefined && PARSED_TYPE.test(type);
}

/**
 * @param {Request} request
 * @param {(refusal?: Refusal) => void} done
 */
function parseBody(request, done) {
  /** @type {Buffer[]} */
  let chunks = [];
  const cut = () => done({ status: 400, message: "The request body was cut short" });
  request.on("data", (chunk) => chunks.push(chunk));
  request.on("close", cut);
  request.on("end", () => {
    request.off("close", cut);
    try {
      request.rawBody = inflate(chunks.length === 1 ? chunks[0] : Buffer.concat(chunks), request.headers["content-encoding"]);
      chunks = [];
      request.body = decode(request.rawBody, String(request.headers["content-type"]).toLowerCase());
    } catch (error) {
      const { code, message } = Object(error);
      return done({ status: code === "ERR_BUFFER_TOO_LARGE" ? 413 : 400, message: `The request body cannot be read: ${message}` });
    }
    done();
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
  if (type.startsWith("application/x-www-form-urlencoded")) return querystring.parse(text, "&", "=", { maxKeys: 0 });
  return text ? JSON.parse(text.charCodeAt(0) === 0xfeff ? text.slice(1) : text) : {};
}

module.exports = { hasParsedBody, parseBody };
