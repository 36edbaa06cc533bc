/* @meta
{
  "description": "List a member's orders in the demo shop",
  "domain": "shop.test",
  "readOnly": true,
  "example": "hb site run shop/orders --account ada"
}
*/

async function () {
  const reply = await fetch("/store/orders");
  if (reply.status === 401) return { error: "Not logged in", hint: "Only a member has orders." };
  return reply.ok ? reply.text() : { error: `HTTP ${reply.status}` };
}
