/* @meta
{
  "description": "Find items in the demo shop",
  "domain": "shop.test",
  "args": {
    "text": { "required": true, "description": "A word of the item's name" },
    "count": "How many at most. Without this, 5"
  },
  "readOnly": true,
  "example": "hb site run shop/search teapot --count 3"
}
*/

/** @param {{ text: string, count?: string }} args */
async function (args) {
  const reply = await fetch("/store/table?20");
  if (!reply.ok) return { error: `HTTP ${reply.status}` };
  const page = new DOMParser().parseFromString(await reply.text(), "text/html");
  const items = [...page.querySelectorAll("tr")].slice(1).map((row) => {
    const [number, name, price] = [...row.cells].map((cell) => cell.innerText);
    return { number: Number(number), name, price: Number(price) };
  });
  const found = items.filter(({ name }) => name.toLowerCase().includes(args.text.toLowerCase()));
  return { found: found.length, items: found.slice(0, Number(args.count ?? 5)) };
}
