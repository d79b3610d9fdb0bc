// Greets the caller: curl "http://127.0.0.1:4688/hello?name=Ada"
"use strict";

/**
 * Answers one call. What is printed goes to the function's log.
 * @param {{request: {query: Record<string, string>}}} context
 */
module.exports = async ({ request }) => {
  const name = request.query.name ?? "world";
  console.log("greeting", name);
  return {
    status: 200,
    headers: { "Content-Type": "text/plain; charset=utf-8" },
    body: `Hello, ${name}!\n`,
  };
};
