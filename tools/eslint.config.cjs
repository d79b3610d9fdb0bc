// CommonJS, so that NODE_PATH can point at the linters in .tools.
const js = require("@eslint/js");
const globals = require("globals");

module.exports = [
  { ignores: [".tools/", "**/.bivy/"] },
  js.configs.recommended,
  {
    languageOptions: { globals: globals.node },
    rules: { "no-unused-vars": ["error", { argsIgnorePattern: "^_" }] },
  },
  { files: ["internal/apiserver/**"], languageOptions: { globals: globals.browser } },
];
