// Loader hooks for Nodes that cannot tell an ES module by its syntax.
"use strict";

const fs = require("node:fs");
const vm = require("node:vm");

let root = "";

/** @param {string} url the package's folder */
exports.initialize = (url) => {
  root = url;
};

/**
 * @param {string} url
 * @param {object} context
 * @param {(url: string, context: object) => unknown} next
 */
exports.load = (url, context, next) => {
  if (!url.startsWith(root) || !/(\.js|\/[^./]+)$/.test(url)) return next(url, context);
  const source = fs.readFileSync(new URL(url), "utf8");
  try {
    vm.compileFunction(source);
  } catch {
    return { format: "module", source, shortCircuit: true };
  }
  return next(url, context);
};
