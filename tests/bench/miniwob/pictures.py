"""Tasks that only a screenshot shows. They are answered with a click on a point."""

from collections.abc import Callable
from statistics import mean

from PIL import Image, ImageColor

from .page import Page, solves

Colour = tuple[int, int, int]
Point = tuple[float, float]

# A task is drawn here, below its instruction and above its button.
AREA = [(x, y) for x in range(160) for y in range(52, 210)]
LEAST_SHAPE_PIXELS = 12


def shapes(page: Page, fits: Callable[[Colour], bool]) -> list[list[Point]]:
    """The patches of neighbouring pixels that have such a colour, largest first."""
    picture = Image.open(page.do("screenshot")["path"]).convert("RGB")
    left = {point for point in AREA if fits(picture.getpixel(point))}
    found: list[list[Point]] = []
    while left:
        patch = [left.pop()]
        for x, y in patch:
            neighbours = left & {(x + 1, y), (x - 1, y), (x, y + 1), (x, y - 1)}
            left -= neighbours
            patch += neighbours
        if len(patch) >= LEAST_SHAPE_PIXELS:
            found.append(list(patch))
    return sorted(found, key=len, reverse=True)


def centre(shape: list[Point]) -> Point:
    return mean(x for x, _ in shape), mean(y for _, y in shape)


def is_black(colour: Colour) -> bool:
    return colour == (0, 0, 0)


@solves("click-shades")
def shades(page: Page) -> None:
    channel = ["red", "green", "blue"].index(page.asks(r"shades of (\w+)")[0])
    for shape in shapes(page, lambda colour: colour[channel] > sorted(colour)[1] + 10):
        page.click_at(*centre(shape))
    page.push()


@solves("circle-center")
def circle(page: Page) -> None:
    patches = shapes(page, lambda colour: min(colour) > 230)
    page.click_at(*centre(next(one for one in patches if max(one)[0] - min(one)[0] < 90)))
    page.push()


@solves("find-midpoint")
def midpoint(page: Page) -> None:
    dots = [shape for shape in shapes(page, is_black) if len(shape) < 80]
    page.click_at(*centre([centre(dot) for dot in dots[:2]]))
    page.push()


@solves("visual-addition")
def blocks(page: Page) -> None:
    page.answer(str(len(shapes(page, lambda colour: colour[2] > colour[0] + 50))))


@solves("use-colorwheel")
def colour_by_name(page: Page) -> None:
    page.answer(bytes(ImageColor.getrgb(*page.asks(r"Select (\w+)"))).hex().upper())
