/* @meta
{
  "description": "Order an item in the demo shop",
  "domain": "shop.test",
  "args": {
    "item": { "required": true, "description": "Its number, from shop/search" },
    "count": "How many. Without this, 1"
  },
  "readOnly": false,
  "example": "hb site run shop/order 7 2"
}
*/

/** @param {{ item: string, count?: string }} args */
async function (args) {
  const body = new URLSearchParams({ item: args.item, count: args.count ?? "1" });
  const reply = await fetch("/order", { method: "POST", body });
  if (!reply.ok) return { error: `HTTP ${reply.status}`, hint: "See shop/orders before you try again." };
  return { said: (await reply.text()).trim() };
}
