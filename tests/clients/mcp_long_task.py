"""Gives `hb mcp` a task that outlasts a client's usual time-out: mcp_long_task.py HB"""

import asyncio
import os
import sys

from mcp import Client, StdioServerParameters


async def main():
    server = StdioServerParameters(command=sys.argv[1], args=["mcp"], env=dict(os.environ))
    reports = []

    async def on_progress(progress, _total, _message):
        reports.append(progress)
        print("progress", flush=True)

    async with Client(server) as client:
        result = await client.call_tool("op_browse", {"task": "Think"}, 60, on_progress)
        status = result.structured_content
        assert not result.is_error and status["state"] == "running", status
        assert reports[:2] == [10, 20], reports
        print("returned", flush=True)
        while status["state"] == "running":
            await asyncio.sleep(1)
            result = await client.call_tool("op_status", {"run": status["run"]})
            status = result.structured_content
        assert status["state"] == "done" and "Thought." in status["summary"], status


asyncio.run(main())
