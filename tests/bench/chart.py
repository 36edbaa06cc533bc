"""Draws each ratio as a share of what its target allows."""

from html import escape

from .results import Target

LEFT, UNIT, ROW, WIDTH = 400, 260, 26, 860


def draw(targets: list[Target]) -> str:
    height = ROW * len(targets) + 44
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" '
        'font-family="sans-serif" font-size="13" role="img">',
        "<title>Each ratio against its target. Shorter is better.</title>",
        f'<rect width="{WIDTH}" height="{height}" fill="white"/>',
        f'<path d="M{LEFT + UNIT} 26V{height - 8}" stroke="#555" stroke-dasharray="4"/>',
        f'<text x="{LEFT + UNIT}" y="18" text-anchor="middle">target (shorter is better)</text>',
    ]
    for row, target in enumerate(targets):
        share = target.bound / target.ratio if target.is_floor else target.ratio / target.bound
        top, length = 34 + ROW * row, round(UNIT * min(share, 1.55))
        colour = "#3b82c4" if target.is_met() else "#d9822b"
        parts += [
            f'<text x="{LEFT - 8}" y="{top + 13}" text-anchor="end">{escape(target.work)}</text>',
            f'<rect x="{LEFT}" y="{top}" width="{length}" height="18" fill="{colour}"/>',
            f'<text x="{WIDTH - 8}" y="{top + 13}" text-anchor="end">{target.ratio:.2f}×</text>',
        ]
    return "\n".join([*parts, "</svg>\n"])
