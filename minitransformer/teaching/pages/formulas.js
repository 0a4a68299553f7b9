// Sets each formula of the page.

for (const formula of document.querySelectorAll(".math")) {
  window.katex.render(formula.textContent, formula, {
    displayMode: formula.matches("div"),
    // The speaker's window has no style sheet of KaTeX's, and MathML needs none.
    output: formula.closest(".notes") ? "mathml" : "htmlAndMathml",
    throwOnError: false,
  });
}
