import { get } from "./api.js";
import { h, show } from "./dom.js";
import { allNamespaces, here, linkTo } from "./place.js";
import { sleep } from "./poll.js";

/** @import { Status } from "./types.js" */

const sections = { functions: "Functions", pools: "Pools", builds: "Builds" };
const namespacesEveryMs = 15_000;

/** @param {() => void} askForToken */
export function newTopBar(askForToken) {
  /** @type {string[]} */
  let namespaces = [];
  const links = h("nav");
  const picker = h("select", { name: "namespace", "aria-label": "Namespace" });
  picker.addEventListener("change", () => location.assign(linkTo(here().section, undefined, picker.value)));
  const token = h("button", { type: "button" }, "Token");
  token.addEventListener("click", askForToken);

  function render() {
    const { section, namespace } = here();
    show(links, Object.entries(sections).map(([name, label]) => h("a", { href: linkTo(name), "aria-current": name === section && "page" }, label)));
    show(picker, [...new Set([allNamespaces, ...namespaces, namespace])].map((name) =>
      h("option", { value: name, "data-key": name }, name === allNamespaces ? "All namespaces" : name)));
    if (picker.value !== namespace) picker.value = namespace;
  }

  /** @param {AbortSignal} signal */
  async function follow(signal) {
    while (!signal.aborted) {
      // The view tells of an API that fails.
      /** @type {Status | undefined} */
      const status = await get(["status"], { namespace: allNamespaces }, signal).catch(() => undefined);
      namespaces = status?.namespaces ?? namespaces;
      render();
      await sleep(namespacesEveryMs, signal);
    }
  }

  const brand = h("span", { class: "brand" }, h("img", { src: "logo.svg", alt: "", width: 26, height: 26 }), "Bivy");
  return { render, follow, element: h("header", { class: "top" }, h("div", {}, brand, links, picker, token)) };
}
