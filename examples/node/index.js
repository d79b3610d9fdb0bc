// Greets the caller: curl "http://127.0.0.1:4688/node?name=Ada"
"use strict";

// @ts-ignore The build installs it.
const { greet } = require("greetings");

/** @param {{request: {query: Record<string, string>}}} context */
module.exports = ({ request }) => ({ greeting: greet(request.query.name ?? "world") });
