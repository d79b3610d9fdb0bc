"use strict";

/** @param {string} name */
exports.greet = (name) => `Hello, ${name}!`;
