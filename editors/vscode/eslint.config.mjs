// scripts/lint-js runs this from the repository's root, over all its JavaScript and TypeScript.
import js from "@eslint/js";
import { defineConfig } from "eslint/config";
import globals from "globals";
import ts from "typescript-eslint";

export default defineConfig(
  js.configs.recommended,
  { files: ["**/*.{js,mjs}"], ignores: ["internal/hub/**"], languageOptions: { globals: globals.node } },
  { files: ["internal/hub/**/*.js"], languageOptions: { globals: globals.browser } },
  {
    files: ["**/*.ts"],
    extends: [ts.configs.strictTypeChecked],
    languageOptions: { parserOptions: { projectService: true, tsconfigRootDir: import.meta.dirname } },
    rules: {
      "@typescript-eslint/restrict-template-expressions": ["error", { allowNumber: true }],
      "@typescript-eslint/no-confusing-void-expression": ["error", { ignoreArrowShorthand: true }],
    },
  },
);
