"""Calls one tool of `hb mcp`, and prints its text: mcp_call.py HB TOOL ARGUMENTS"""

import asyncio
import json
import os
import sys

from mcp import Client, StdioServerParameters


async def main(hb, tool, arguments):
    server = StdioServerParameters(command=hb, args=["mcp", "--browser"], env=dict(os.environ))
    async with Client(server) as client:
        print((await client.call_tool(tool, json.loads(arguments))).content[0].text)


asyncio.run(main(*sys.argv[1:]))
