// Searches the text of a page that is too large for its accessibility tree to be read.

/* global hb */

/** An element with more text than this is no single line of a snapshot. */
const MAX_BLOCK_CHARS = 2000;

/** A row or a list item with more elements is searched in its parts, since only so much of one match is read. */
const MAX_ENTRY_ELEMENTS = 50;

/** @param {Node} node */
const searchableTextOf = (node) => (node.textContent || "").replace(/\s+/g, " ").toLowerCase();

/**
 * The element itself or, if it is inline, the block that it is in.
 * @param {Element} element
 */
function blockAround(element) {
  let block = element.closest("select") ?? element;
  while (block.parentElement && ["inline", "contents"].includes(getComputedStyle(block).display)) {
    block = block.parentElement;
  }
  return block;
}

/**
 * The rows, list items and innermost elements that have all the words, in document order.
 * @param {Element} root @param {string[]} words
 */
function* elementsWith(root, words) {
  const hasWords = (/** @type {Node} */ node) => {
    const text = searchableTextOf(node);
    return words.every((word) => text.includes(word));
  };
  const stack = [root].filter(hasWords);
  while (stack.length > 0) {
    const element = /** @type {Element} */ (stack.pop());
    const isShort = searchableTextOf(element).length <= MAX_BLOCK_CHARS;
    const isSmall = isShort && element.getElementsByTagName("*").length <= MAX_ENTRY_ELEMENTS;
    const isEntry = isSmall && element.matches("tr, li, [role=row], [role=listitem]");
    const inner = isEntry ? [] : [...element.children].filter(hasWords);
    const hasOwnMatch = () => [...element.childNodes].some((node) => node instanceof Text && hasWords(node));
    if ((inner.length === 0 && isShort) || hasOwnMatch()) yield element;
    inner.reverse().forEach((child) => stack.push(child));
  }
}

Object.assign(hb, {
  /**
   * The visible blocks that have all the words of a normalized query. Those that have it as a whole come first.
   * @param {Document} page @param {string} query @param {number} limit
   */
  blocksWith(page, query, limit) {
    const exact = new Set();
    const others = new Set();
    for (const element of elementsWith(page.documentElement, query.split(" "))) {
      const found = searchableTextOf(element).includes(query) ? exact : others;
      if (found.size === limit) continue;
      const block = blockAround(element);
      if (block.getClientRects().length > 0) found.add(block);
      if (exact.size === limit) break;
    }
    return [...new Set([...exact, ...others])].slice(0, limit);
  },
});
