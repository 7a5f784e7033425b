import js from "@eslint/js";
import globals from "globals";

export default [
  js.configs.recommended,
  {
    languageOptions: { globals: globals["shared-node-browser"] },
    rules: { eqeqeq: "error", "no-shadow": "error", "no-var": "error", "prefer-const": "error" },
  },
  { files: ["**/chromium.mjs", "**/driver.mjs", "**/server.mjs"], languageOptions: { globals: globals.nodeBuiltin } },
  { files: ["**/page.mjs", "**/webgpu.mjs"], languageOptions: { globals: globals.browser } },
];
