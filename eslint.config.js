import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: ["**/target/", ".payonce/"] },
  js.configs.recommended,
  { rules: { eqeqeq: ["error", "smart"], "no-var": "error", "prefer-const": "error" } },
  { files: ["web/**", "tests/**"], languageOptions: { globals: globals.browser } },
  { files: ["loadtest/peers/**"], languageOptions: { globals: globals.node } },
  { files: ["loadtest/k6/**"], languageOptions: { globals: { __ENV: false } } },
];
