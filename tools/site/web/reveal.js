// After a search, the address is page?find=words#section. This marks the match, and shows it.

import { bestMatch, wordsOf } from "./terms.js";

function sectionTexts(heading) {
  const nodes = [];
  const walker = document.createTreeWalker(document.querySelector("article"), NodeFilter.SHOW_TEXT);
  walker.currentNode = heading;
  for (let node = walker.nextNode(); node; node = walker.nextNode()) {
    if ((node.parentElement.closest(":is(h1, h2, h3)[id]") ?? heading) !== heading) break;
    if (!node.parentElement.closest(".math")) nodes.push(node);
  }
  return nodes;
}

// A match may run over several nodes, as in coloured code.
function markText(nodes, start, end) {
  let passed = 0;
  return nodes.flatMap((node) => {
    const [from, to] = [Math.max(0, start - passed), Math.min(node.length, end - passed)];
    passed += node.length;
    if (from >= to || !node.data.slice(from, to).trim()) return [];
    const [range, mark] = [new Range(), document.createElement("mark")];
    range.setStart(node, from);
    range.setEnd(node, to);
    range.surroundContents(mark);
    return [mark];
  });
}

export function revealMatch() {
  const words = wordsOf(new URLSearchParams(location.search).get("find") ?? "");
  const heading = document.querySelector("article :target");
  if (!heading || words.length === 0) return;
  for (const old of document.querySelectorAll("article mark")) old.replaceWith(...old.childNodes);
  const nodes = sectionTexts(heading);
  const match = bestMatch(nodes.map((node) => node.data).join(""), words);
  if (!match) return;
  const [first] = markText(nodes, match.index, match.index + match[0].length);
  for (let fold = first.closest("details"); fold; fold = fold.parentElement.closest("details")) fold.open = true;
  heading.scrollIntoView();
  if (first.getBoundingClientRect().bottom > 0.8 * innerHeight) first.scrollIntoView({ block: "center" });
}
