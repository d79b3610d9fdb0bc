// What the loader and the body parser share.
"use strict";

/**
 * Removes a byte-order mark, which Buffer's toString keeps.
 * @param {string} text
 */
function stripBOM(text) {
  return text.charCodeAt(0) === 0xfeff ? text.slice(1) : text;
}

module.exports = { stripBOM };
