/* @meta
{
  "description": "Say in a line what this gives",
  "domain": "DOMAIN",
  "args": {
    "text": { "required": false, "description": "Only the links that have this text" }
  },
  "readOnly": true,
  "example": "hb site run NAME news"
}
*/

/** @param {{ text?: string }} args */
async function (args) {
  // This runs in a page of the domain, with its cookies.
  const reply = await fetch("/");
  if (!reply.ok) return { error: `HTTP ${reply.status}`, hint: "The site may need a login." };
  const page = new DOMParser().parseFromString(await reply.text(), "text/html");
  const links = [...page.links].map((link) => ({ text: link.innerText.trim(), url: link.href }));
  return { title: page.title, links: links.filter(({ text }) => text.includes(args.text ?? "")) };
}
