"""Carries out hb's browser commands with Playwright: playwright_commands.py CHROMIUM

Each line of stdin is a command's words, in JSON. Its result is one line of stdout, with hb's keys.
"""

import json
import sys
import tempfile

from playwright.sync_api import Error, sync_playwright

ELEMENT_TIMEOUT_MS = 5000

with sync_playwright() as playwright, tempfile.NamedTemporaryFile(suffix=".png") as picture:
    browser = playwright.chromium.launch(executable_path=sys.argv[1])
    page = browser.new_page(ignore_https_errors=True)
    page.set_default_timeout(ELEMENT_TIMEOUT_MS)

    def element(ref):
        if ref.startswith("text:"):
            found = page.get_by_text(ref.removeprefix("text:"), exact=True)
            return found.locator("visible=true").last
        return page.locator(f"aria-ref={ref}")

    def perform(*words):
        match words:
            case "open", url:
                page.goto(url)
            case ("snapshot",):
                return {"snapshot": page.aria_snapshot(mode="ai")}
            case ("screenshot",):
                page.screenshot(path=picture.name)
                return {"path": picture.name}
            case "get", "text":
                return {"value": page.inner_text("body")}
            case "get", "title":
                return {"value": page.title()}
            case "get", "value", ref:
                return {"value": element(ref).input_value()}
            case "click", "--at", point:
                page.mouse.click(*map(float, point.split(",")))
            case "drag", ref, onto:
                element(ref).drag_to(element(onto), steps=5)
            case "press", key:
                page.keyboard.press(key)
            case "type", ref, text:
                element(ref).press_sequentially(text)
            case "select", ref, *labels:
                element(ref).select_option(label=labels)
            case "scroll", end, ref:
                element(ref).hover(force=True)
                page.mouse.wheel(0, 10000 if end == "bottom" else -10000)
            case ("click" | "hover" | "check" | "uncheck" | "fill") as method, ref, *text:
                getattr(element(ref), method)(*text)
            case _:
                raise SystemExit(f"This command has no translation: {words}")
        return {}

    for line in sys.stdin:
        try:
            reply = {"status": "ok", **perform(*json.loads(line))}
        except Error as error:
            reply = {"status": "error", "error": error.message}
        print(json.dumps(reply), flush=True)
