"""Draw docs/images/race.svg from what the race wrote with `--json`.

    python -m tests.bench.chart RESULTS.json

The file maps each race to each entrant's figure. The chart has no background, and its colours show
on white and on black alike, since a page's theme doesn't reach an image.
"""

import json
import sys
from pathlib import Path

from tests.support.needs import ROOT

TITLES = {
    "cold": "Cold start, ms",
    "cycle": "Pause and resume, CPU ms",
    "long": "After 100 turns, CPU ms",
    "token": "A token, CPU µs",
    "memory": "Peak memory, MB",
}
INK, BLUE = "#768390", "#3b82f6"
STYLES = {
    "Sayso": f'fill="{BLUE}"',
    "Best peer": f'fill="{INK}"',
    "Floor": f'fill="{INK}" fill-opacity="0.4"',
}
WIDTH, NAMES_END, LONGEST_BAR, ROW = 660, 270, 330, 18
GROUP = ROW * len(STYLES) + 14


def bars(title, figures, top):
    """Each race has its own scale, from zero."""
    peers = (figure for name, figure in figures.items() if name not in ("sayso", "floor"))
    shown = dict(zip(STYLES, (figures["sayso"], min(peers), figures["floor"]), strict=True))
    yield f'<text y="{top + 12}" font-weight="600">{title}</text>'
    for row, (name, figure) in enumerate(shown.items()):
        x, y = NAMES_END + 8, top + row * ROW
        length = round(figure / max(shown.values()) * LONGEST_BAR)
        label = f"{figure:.{1 if max(shown.values()) < 40 else 0}f}"
        yield f'<text x="{NAMES_END}" y="{y + 12}" text-anchor="end">{name}</text>'
        yield f'<rect x="{x}" y="{y}" width="{length}" height="{ROW - 4}" {STYLES[name]}/>'
        yield f'<text x="{x + length + 6}" y="{y + 12}">{label}</text>'


def chart(results):
    yield (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{GROUP * len(TITLES)}" '
        f'font-family="system-ui, sans-serif" font-size="13" fill="{INK}">'
    )
    yield "<title>Sayso, its best peer and the floor in five races. Shorter is better.</title>"
    for number, (race, title) in enumerate(TITLES.items()):
        yield from bars(title, results[race], top=number * GROUP + 6)
    yield "</svg>\n"


if __name__ == "__main__":
    results = json.loads(Path(sys.argv[1]).read_text())
    (ROOT / "docs/images/race.svg").write_text("\n".join(chart(results)))
