"""The comparison as an SVG. It has no background, and its colours read on light and on dark."""

from html import escape
from itertools import groupby

from benchmarks.comparison import LIMIT, OURS, START_UP
from benchmarks.report import figure

WIDTH, BARS_LEFT, LONGEST_BAR = 720, 170, 440
BAR_HEIGHT, LINE_HEIGHT, GAP = 14, 21, 22
INK, ACCENT, MUTED = "#747c86", "#2f7ae5", "#9aa2ac"
FONT = "-apple-system, 'Segoe UI', Helvetica, Arial, 'DejaVu Sans', sans-serif"


def draw(results):
    parts, y = [], 18
    for _, group in groupby(results["rows"], lambda row: row["shape"]):
        rows = list(group)
        parts += _heading(rows, y)
        bars = {f"{OURS}, {row['form']}": row["contenders"][OURS] for row in rows}
        bars |= {name: found for name, found in rows[0]["contenders"].items() if name != OURS}
        longest = max(found["median"] for found in bars.values())
        for name, found in bars.items():
            y += LINE_HEIGHT
            label = f"{figure(found['median'])} {rows[0]['unit']}"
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


def _heading(rows, y):
    row, ratios = rows[0], [each["ratio"] for each in rows]
    span = " to ".join(dict.fromkeys(f"{each:.1f}" for each in (min(ratios), max(ratios))))
    title = row["title"] + (" (shorter is better)" if row["shape"] == START_UP else "")
    ratio = f"{span}\N{MULTIPLICATION SIGN} as fast as {row['fastest_peer']}"
    return [
        _text(0, y, title, 'font-weight="600"'),
        _text(WIDTH - 2, y, ratio, f'font-weight="600" text-anchor="end" fill="{ACCENT}"'),
    ]


def _bar(name, length, label, y):
    ink = f'fill="{ACCENT}"' if name.startswith(OURS) else ""
    paint = f'fill="none" stroke="{MUTED}"' if name == LIMIT else ink or f'fill="{MUTED}"'
    box = f'x="{BARS_LEFT}" y="{y - BAR_HEIGHT + 2}" width="{length:.1f}" height="{BAR_HEIGHT}"'
    return [
        _text(BARS_LEFT - 8, y, name, f'text-anchor="end" {ink}'),
        f'<rect {box} rx="2" {paint}/>',
        _text(BARS_LEFT + length + 8, y, label, ink),
    ]


def _text(x, y, words, attributes):
    return f'<text x="{x:.0f}" y="{y}" {attributes}>{escape(words)}</text>'
