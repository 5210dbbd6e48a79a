"""Figures as a Markdown table, and as a chart in SVG."""

from html import escape

from measure import OURS, Figure

WIDTH, LABELS, BARS, ROW, GAP = 760, 150, 520, 17, 30


def spelled(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 0.995 else f"{float(f'{seconds * 1000:.3g}'):g} ms"


def row(figure: Figure) -> str:
    ours = figure.seconds[OURS]
    peers = sorted((it, name) for name, it in figure.seconds.items() if name != OURS)
    listed = ", ".join(f"{name} {spelled(it)}" for it, name in peers)
    ratio = f"{ours / peers[0][0]:.2g}" if peers else ""
    return f"| {figure.work} | {spelled(ours)} | {listed} | {ratio} | {figure.note} |"


HEADER = "| work | Lakehead | peers | Lakehead ÷ first | also |\n|---|--:|---|--:|---|"


def svg(figures: list[Figure]) -> str:
    """Each piece of work has its own scale, from zero to its slowest engine."""
    parts, y = [], 0
    for figure in figures:
        if all(name == OURS or name.startswith("itself") for name in figure.seconds):
            continue
        y += GAP
        parts.append(f'<text x="12" y="{y}" font-weight="bold">{escape(figure.work)}</text>')
        for name, seconds in sorted(figure.seconds.items(), key=lambda it: it[1]):
            y += ROW
            length = max(BARS * seconds / max(figure.seconds.values()), 1)
            colour = "#0b6e99" if name == OURS else "#b4bcc4"
            parts += [
                f'<text x="{LABELS - 8}" y="{y}" text-anchor="end">{escape(name)}</text>',
                f'<rect x="{LABELS}" y="{y - 11}" width="{length:.1f}" height="13" fill="{colour}"/>',
                f'<text x="{LABELS + length + 6:.1f}" y="{y}">{spelled(seconds)}</text>',
            ]
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {y + 16}" width="{WIDTH}" '
        'font-family="sans-serif" font-size="12" fill="#1c2733">'
    )
    backing = '<rect width="100%" height="100%" fill="white"/>'
    return "\n".join([opening, backing, *parts, "</svg>\n"])
