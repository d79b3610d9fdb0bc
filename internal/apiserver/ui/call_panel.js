// Calls a function through the API, and shows its reply as text.

import { messageOf, newRequest, textOf } from "./api.js";
import { h, show } from "./dom.js";
import { count, duration } from "./format.js";
import { badge, card, inset, muted, output } from "./parts.js";

/** @import { Name, Version } from "./types.js" */

const methods = ["GET", "POST", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS"];
const longestReply = 200_000;

/** @param {string} text */
function parseHeaders(text) {
  const headers = new Headers();
  for (const line of text.split("\n").filter((line) => line.trim())) {
    const [, name = "", value = ""] = /^([^:]*):(.*)$/.exec(line) ?? [];
    try {
      headers.append(name.trim(), value);
    } catch {
      throw new Error(`“${line}” is not a header. Write one on each line, as Name: value.`);
    }
  }
  return headers;
}

/** @param {string} text */
function isJSON(text) {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}

/**
 * @param {string} label
 * @param {HTMLElement} control
 */
const field = (label, control) => h("label", { class: "field" }, h("span", {}, label), control);

/**
 * @param {Response} reply
 * @param {HTMLElement} result
 * @param {number} began
 */
async function showReply(reply, result, began) {
  if (reply.type === "opaqueredirect") {
    result.replaceChildren(muted("The function answered with a redirect, which a browser does not let this page read. Use bivy invoke."));
    return;
  }
  const reason = reply.headers.get("X-Bivy-Error");
  const time = muted();
  const body = output("");
  const headers = [...reply.headers].map(([name, value]) => `${name}: ${value}`).join("\n");
  result.replaceChildren(
    h("div", { class: "row", role: "status" }, badge(`${reply.status} ${reply.statusText}`, reply.status < 400 ? "good" : "bad"), time,
      reason && muted(`Bivy's own answer (${reason})`)),
    body,
    h("details", {}, h("summary", { class: "muted" }, "Headers"), output(headers)));
  let room = longestReply;
  for await (const text of textOf(reply)) {
    body.append(text.slice(0, room));
    room -= text.length;
    if (room < 0) {
      body.after(muted(`The reply is cut off after ${count(longestReply)} characters.`));
      break;
    }
  }
  if (room === longestReply) body.replaceWith(muted("The reply has no body."));
  time.append(duration(performance.now() - began));
}

/** @param {Name} id */
export function newCallPanel({ namespace, name }) {
  const method = h("select", { name: "method", "aria-label": "Method" }, methods.map((value) => h("option", {}, value)));
  const path = h("input", { name: "path", "aria-label": "Path and query", class: "grow", size: 8, value: "/", spellcheck: "false", autocomplete: "off" });
  const version = h("select", { name: "version", "aria-label": "Version" });
  const headers = h("textarea", { name: "headers", rows: 2, placeholder: "Name: value", spellcheck: "false" });
  const body = h("textarea", { name: "body", rows: 4, spellcheck: "false" });
  const send = h("button", { class: "primary" }, "Send");
  const form = h("form", { class: "stack" }, h("div", { class: "row" }, method, path, version, send), field("Headers", headers), field("Body", body));
  const result = h("div", { class: "stack", id: "reply" });
  /** @type {AbortController | undefined} */
  let running;

  /** @param {AbortSignal} signal */
  function prepare(signal) {
    if (body.value && ["GET", "HEAD"].includes(method.value)) throw new Error(`A browser sends no body with ${method.value}. Choose another method, such as POST.`);
    const given = parseHeaders(headers.value);
    if (!given.has("Content-Type") && isJSON(body.value)) given.set("Content-Type", "application/json");
    const target = version.value ? `${name}@${version.value}` : name;
    // The cookies of the API's host are not the function's to read or set.
    const request = newRequest(["functions", target, "invoke"], { namespace, path: path.value },
      { method: method.value, headers: given, body: body.value || null, credentials: "omit", signal });
    const dropped = [...given.keys()].find((header) => !request.headers.has(header));
    if (dropped) throw new Error(`A browser does not let a page set the header ${dropped}. Use bivy invoke -H.`);
    return request;
  }

  async function call() {
    const control = new AbortController();
    const stop = () => control.abort();
    addEventListener("hashchange", stop, { signal: control.signal });
    running = control;
    send.textContent = "Stop";
    const waiting = muted("Waiting for the reply…");
    result.replaceChildren(waiting);
    try {
      const began = performance.now();
      await showReply(await fetch(prepare(control.signal)), result, began);
    } catch (error) {
      waiting.remove();
      result.append(control.signal.aborted ? muted("Stopped.") : h("p", { class: "toned bad", role: "alert" }, messageOf(error)));
    }
    stop();
    running = undefined;
    send.textContent = "Send";
  }

  form.addEventListener("submit", (event) => {
    event.preventDefault();
    if (running) running.abort();
    else call();
  });
  form.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
    event.preventDefault();
    form.requestSubmit();
  });

  return {
    element: card("Call", inset(form, result)),
    /** @param {Version[]} versions */
    showVersions(versions) {
      show(version, h("option", { value: "" }, "live"),
        versions.toReversed().map(({ number }) => h("option", { value: number, "data-key": number }, `v${number}`)));
    },
  };
}
