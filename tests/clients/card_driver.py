"""The user's browser, for tests of the card page: card_driver.py CHROMIUM LOCALE

Each line of stdin is a Python expression, in JSON. Its value or its error is one line of stdout.
"""

import json
import sys

from playwright.sync_api import expect, sync_playwright

TIMEOUT_MS = 30000

with sync_playwright() as playwright:
    browser = playwright.chromium.launch(executable_path=sys.argv[1])
    context = browser.new_context(locale=sys.argv[2], viewport={"width": 1360, "height": 900})
    context.set_default_timeout(TIMEOUT_MS)
    expect.set_options(timeout=TIMEOUT_MS)
    page, faults = context.new_page(), []
    page.on("dialog", lambda question: question.accept())
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on("console", lambda line: "Content Security" in line.text and faults.append(line.text))

    def button(name):
        """The first button with this name, in the topmost dialog if one is open."""
        dialogs = page.locator("dialog[open]")
        scope = dialogs.last if dialogs.count() else page
        return scope.get_by_role("button", name=name, exact=True).first

    def in_sight(locator):
        """Waits until all of the element is on the screen. It scrolls nothing."""
        expect(locator).to_be_in_viewport(ratio=0.99)

    def point_at(locator):
        """Moves the pointer to the middle of the element, and returns that point."""
        box = locator.bounding_box()
        point = [box["x"] + box["width"] / 2, box["y"] + box["height"] / 2]
        page.mouse.move(*point)
        return point

    def click_in_view(x, y):
        """Clicks the live view, at a point of the run's own page."""
        picture = page.locator("[data-state=takeover]").get_by_alt_text("Live view")
        picture.wait_for()
        box, width = picture.bounding_box(), picture.evaluate("image => image.naturalWidth")
        page.mouse.click(box["x"] + x * box["width"] / width, box["y"] + y * box["width"] / width)

    def novnc():
        """The frame of a desktop's live view, once it shows the screen."""
        frame = page.get_by_title("Live view").first
        expect(frame.content_frame.locator("canvas").first).to_have_attribute("width", "1280")
        return frame.element_handle().content_frame()

    def click_on_desktop(x, y):
        box = novnc().locator("canvas").first.bounding_box()
        page.mouse.click(box["x"] + x * box["width"] / 1280, box["y"] + y * box["width"] / 1280)

    for line in sys.stdin:
        try:
            reply = {"value": eval(json.loads(line))}
        except Exception as error:
            reply = {"error": str(error)}
        print(json.dumps({**reply, "faults": faults}, default=str), flush=True)
