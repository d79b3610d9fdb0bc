import { hasToken, setToken } from "./api.js";
import { h } from "./dom.js";

/**
 * @param {string} refusal What the API said, or empty if the user opened the form.
 * @param {() => void} done
 */
export function tokenForm(refusal, done) {
  const input = h("input", {
    type: "password", name: "token", class: "grow", required: true, autocomplete: "off",
    pattern: "\\s*[!-~]+\\s*", placeholder: "Secret ID", title: "The token's secret ID", "aria-label": "Nomad token",
  });
  const forget = h("button", { type: "button" }, "Forget token");
  const cancel = h("button", { type: "button" }, "Cancel");
  const form = h("form", { class: "row" }, input, h("button", { class: "primary" }, "Use token"), hasToken() && forget, !refusal && cancel);
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    setToken(input.value.trim());
    done();
  });
  forget.addEventListener("click", () => {
    setToken("");
    done();
  });
  cancel.addEventListener("click", done);

  const refusedTitle = hasToken() ? "This token is not allowed here" : "This needs a Nomad token";
  return h("section", { class: "card empty" },
    h("h2", {}, refusal ? refusedTitle : "Nomad token"),
    refusal && h("p", { role: "alert" }, h("code", {}, refusal)),
    h("p", {}, "With Nomad's ACLs on, use the token that you give the CLI as NOMAD_TOKEN. It is kept until you close this tab."),
    form);
}
