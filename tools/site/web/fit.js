// Fits formulas and tables that are wider than the screen.

const widthOf = (node) => node.getBoundingClientRect().width;

function roomFor(node) {
  const block = node.parentElement.closest("p, li, summary, td, th, div, details, article");
  const { paddingLeft, paddingRight } = getComputedStyle(block);
  return block.clientWidth - parseFloat(paddingLeft) - parseFloat(paddingRight);
}

// Each row becomes a card, in which a cell stands under the name of its column.
function fitTable(table) {
  table.classList.remove("stacked");
  if (widthOf(table) <= roomFor(table) + 1) return;
  table.classList.add("stacked");
  const names = [...table.rows[0].cells].map((cell) => {
    const copy = cell.cloneNode(true);
    for (const second of copy.querySelectorAll(".katex-mathml")) second.remove();
    return copy.textContent;
  });
  for (const cell of table.querySelectorAll("td")) cell.dataset.column = names[cell.cellIndex];
}

// KaTeX wraps a formula after its signs. If a part is still too wide, the type gets smaller.
function fitFormula(formula) {
  formula.style.removeProperty("font-size");
  const share = roomFor(formula) / Math.max(...[...formula.querySelectorAll(".katex-base")].map(widthOf));
  if (share > 0 && share < 1) formula.style.fontSize = `${98 * share}%`;
}

export function fitToScreen(within = document.querySelector("article")) {
  within.querySelectorAll("table").forEach(fitTable);
  within.querySelectorAll(".math").forEach(fitFormula);
}
