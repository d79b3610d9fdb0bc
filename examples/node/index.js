// Greets the caller: curl "$BIVY_ROUTER_ADDR/node?name=Ada"
"use strict";

// @ts-ignore The build installs it.
const { greet } = require("greetings");

/** @param {{request: {query: Record<string, string>}}} context */
module.exports = ({ request }) => ({ greeting: greet(request.query.name ?? "world") });
