// CommonJS, because require() follows NODE_PATH to the packages under build/ and import does not.
const js = require("@eslint/js");
const globals = require("globals");

module.exports = [
  { ignores: ["build/"] },
  js.configs.recommended,
  { rules: { eqeqeq: "error", "no-var": "error", "prefer-const": "error" } },
  { files: ["viewer/**"], languageOptions: { globals: globals.browser } },
  // Test and benchmark scripts run in Node.js, and hand functions to a browser.
  {
    files: ["tests/**", "bench/**"],
    languageOptions: { globals: { ...globals.node, ...globals.browser } },
  },
];
