const { existsSync } = require("node:fs");
const { setTimeout: sleep } = require("node:timers/promises");

async function* events(gate, scheme) {
  yield `data: ${scheme}\n\n`;
  while (!existsSync(gate)) await sleep(20);
  yield "data: last\n\n";
}

module.exports = async ({ request }) => {
  if (request.method === "POST") return { body: request };
  return { body: events(request.get("Gate"), request.protocol), headers: { "Content-Type": "text/event-stream" } };
};
