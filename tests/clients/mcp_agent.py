"""Uses the shop through `hb mcp`, with the official MCP client: mcp_agent.py HB URL"""

import asyncio
import os
import re
import sys

from mcp import Client, StdioServerParameters


def server(*flags):
    return StdioServerParameters(command=sys.argv[1], args=["mcp", *flags], env=dict(os.environ))


async def order(client):
    async def call(tool, status="ok", **arguments):
        result = await client.call_tool(f"browser_{tool}", arguments)
        text = result.content[0].text
        assert text.startswith(status) and result.is_error == (status == "error"), text
        return text

    await call("open", url=sys.argv[2])
    snapshot = await call("snapshot", interactive=True)
    assert "<page-data-" in snapshot

    def ref(name):
        return re.search(rf'"{name}" \[ref=(\w+)\]', snapshot)[1]

    await call("fill", ref=ref("Name"), text="Ada")
    assert "unknown field `selector`" in await call("click", "error", selector="button")
    assert "tool-off" in await call("eval", "error", script="1")
    assert "no-run" in await call("snapshot", "error", run="another")
    picture = (await client.call_tool("browser_screenshot", {})).content[1]
    assert picture.mime_type == "image/png" and picture.data.startswith("iVBOR")

    assert "hb op holds" in await call("click", "held", ref=ref("Place the order"))
    status = (await client.call_tool("op_status", {"details": True})).structured_content
    assert status["state"] == "waiting" and os.path.isdir(status["folder"]), status
    assert "steps" not in status
    print("held", flush=True)
    assert "sent: write POST" in await call("wait", timeout=55)
    assert "order placed" in await call("snapshot")


async def use_adapter(client):
    async def call(tool, status="ok", **arguments):
        text = (await client.call_tool(f"site_{tool}", arguments)).content[0].text
        assert text.startswith(status), text
        return text

    assert "shop/search" in await call("search", words=["find"])
    assert "Example: " in await call("run", "error", name="shop/search")
    asked = {"name": "shop/search", "args": {"text": "tea", "count": 1}}
    assert "\nTeapot no. 1\n" in await call("run", **asked, jq=".data.items[].name")
    assert '"price": 1.5' in await call("wait")
    assert "\n{}\n" in await call("wait", jq="env")
    assert "too much" in await call("wait", "error", jq='"x" | until(false; . + .)')
    await call("run", "held", name="shop/order", args={"item": "1"})


async def main():
    # One client begins with the older handshake, and the other with the newest protocol.
    async with Client(server(), mode="legacy") as client:
        names = [tool.name for tool in (await client.list_tools()).tools]
        assert all(name.startswith("op_") for name in names) and "op_browse" in names, names
        for name in names:
            said = await client.call_tool(name, {"run": 1, "task": 1, "name": 1, "detach": 1})
            assert "unknown variant" not in said.content[0].text, name
        refused = await client.call_tool("op_browse", {"task": "Order"})
        assert refused.is_error and "hb mcp --browser" in refused.content[0].text
        assert "tea" in str((await client.call_tool("op_routine_list", {})).structured_content)
        done = (await client.call_tool("op_routine_run", {"name": "tea"})).structured_content
        assert done["state"] == "done" and os.path.isdir(done["folder"]), done
    async with Client(server("--browser")) as client:
        names = [tool.name for tool in (await client.list_tools()).tools]
        persons = "hold|answer|consent|trust|allow|approve|grant|source"
        assert not re.search(persons, " ".join(names)), names
        await order(client)
        await use_adapter(client)


asyncio.run(main())
