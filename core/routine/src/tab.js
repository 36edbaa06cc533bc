/**
 * The tab at this place among the open ones, once it is there.
 * @param {any} page
 * @param {number} place
 */
// eslint-disable-next-line no-unused-vars
async function tab(page, place) {
  const context = page.context();
  while (context.pages().length <= place) await context.waitForEvent("page");
  return context.pages()[place];
}
