"""The comparison as an SVG. It has no background, and its colours read on light and on dark."""

from html import escape

from benchmarks.comparison import LIMIT, OURS, START_UP
from benchmarks.report import figure

WIDTH, BARS_LEFT, LONGEST_BAR = 720, 96, 500
BAR_HEIGHT, LINE_HEIGHT, GAP = 14, 21, 22
INK, ACCENT, MUTED = "#747c86", "#2f7ae5", "#9aa2ac"
FONT = "-apple-system, 'Segoe UI', Helvetica, Arial, 'DejaVu Sans', sans-serif"


def draw(results):
    parts, y = [], 18
    for row in results["rows"]:
        parts += _heading(row, y)
        longest = max(found["median"] for found in row["contenders"].values())
        for name, found in row["contenders"].items():
            y += LINE_HEIGHT
            label = f"{figure(found['median'])} {row['unit']}"
            parts += _bar(name, LONGEST_BAR * found["median"] / longest, label, y)
        y += LINE_HEIGHT + GAP
    machine = results["machine"]
    note = f"Medians of {results['rounds']}. {machine['system']}, {machine['cores']} cores. "
    note += f"{LIMIT} is one synced commit for each step, with no engine."
    parts.append(_text(0, y - 8, note, 'font-size="11"'))
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{y}"'
            f' viewBox="0 0 {WIDTH} {y}" role="img" font-family="{FONT}" font-size="13"'
            f' fill="{INK}">',
            f"<title>The speed of {OURS} and of other embedded durable engines</title>",
            *parts,
            "</svg>\n",
        ]
    )


def _heading(row, y):
    title = row["title"] + (" (shorter is better)" if row["shape"] == START_UP else "")
    ratio = f"{row['ratio']:.1f}\N{MULTIPLICATION SIGN} as fast as {row['fastest_peer']}"
    return [
        _text(0, y, title, 'font-weight="600"'),
        _text(WIDTH - 2, y, ratio, f'font-weight="600" text-anchor="end" fill="{ACCENT}"'),
    ]


def _bar(name, length, label, y):
    paints = {OURS: f'fill="{ACCENT}"', LIMIT: f'fill="none" stroke="{MUTED}"'}
    paint = paints.get(name, f'fill="{MUTED}"')
    ink = paint if name == OURS else ""
    box = f'x="{BARS_LEFT}" y="{y - BAR_HEIGHT + 2}" width="{length:.1f}" height="{BAR_HEIGHT}"'
    return [
        _text(BARS_LEFT - 8, y, name, f'text-anchor="end" {ink}'),
        f'<rect {box} rx="2" {paint}/>',
        _text(BARS_LEFT + length + 8, y, label, ink),
    ]


def _text(x, y, words, attributes):
    return f'<text x="{x:.0f}" y="{y}" {attributes}>{escape(words)}</text>'
