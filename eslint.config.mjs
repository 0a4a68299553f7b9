import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: [".venv/", "site/", "my-course/", "dist/", "mutants/", "**/bundles/"] },
  js.configs.recommended,
  { files: ["*/*.mjs"], languageOptions: { globals: globals.node } },
  {
    languageOptions: { globals: globals.browser },
    rules: {
      eqeqeq: "error",
      "no-eval": "error",
      "no-var": "error",
      "prefer-const": ["error", { destructuring: "all" }],
      "no-restricted-properties": [
        "error",
        ...["innerHTML", "outerHTML", "insertAdjacentHTML"].map((property) => ({ property, message: "A user's text must stay text." })),
      ],
    },
  },
];
