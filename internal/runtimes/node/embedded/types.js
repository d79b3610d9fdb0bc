// The short names that Express accepts for media types.
"use strict";

const TYPES = new Map(
  Object.entries({
    bin: "application/octet-stream",
    css: "text/css",
    csv: "text/csv",
    gif: "image/gif",
    htm: "text/html",
    html: "text/html",
    ico: "image/x-icon",
    jpeg: "image/jpeg",
    jpg: "image/jpeg",
    js: "text/javascript",
    json: "application/json",
    md: "text/markdown",
    mjs: "text/javascript",
    multipart: "multipart/*",
    pdf: "application/pdf",
    png: "image/png",
    svg: "image/svg+xml",
    text: "text/plain",
    txt: "text/plain",
    urlencoded: "application/x-www-form-urlencoded",
    wasm: "application/wasm",
    webp: "image/webp",
    xml: "application/xml",
    yaml: "text/yaml",
    zip: "application/zip",
  }),
);

/** @param {string} name a media type, a short name or a file name */
function mediaType(name) {
  if (name.includes("/")) return name;
  return TYPES.get(name.slice(name.lastIndexOf(".") + 1).toLowerCase()) ?? "application/octet-stream";
}

/**
 * @param {string} pattern such as text/*
 * @param {string} type
 */
function typeMatches(pattern, type) {
  const parts = type.split("/");
  return pattern.split("/").every((part, i) => part === "*" || part === parts[i]);
}

module.exports = { mediaType, typeMatches };
