"""An SVG of bars: a panel for each kind of work, on its own linear scale."""

from collections.abc import Mapping, Sequence
from html import escape

from report import figure

Panel = tuple[str, str, Mapping[str, float]]
"""A title, a unit, and a value for each name."""

_WIDTH, _NAME_WIDTH, _LONGEST_BAR, _LINE, _MARGIN = 440, 100, 250, 20, 16


def bar_chart(panels: Sequence[Panel], highlighted: str, caption: str) -> str:
    panel_height = _LINE * (max(len(values) for _, _, values in panels) + 2)
    width, height = 2 * (_WIDTH + _MARGIN), panel_height * ((len(panels) + 1) // 2) + 3 * _MARGIN
    groups = "".join(
        f'<g transform="translate({_MARGIN + index % 2 * _WIDTH} {_MARGIN + index // 2 * panel_height})">\n'
        f"{_panel(panel, highlighted)}</g>\n"
        for index, panel in enumerate(panels)
    )
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" role="img"'
        f' font-family="sans-serif" font-size="12" fill="#1f2328">\n<title>{escape(caption)}</title>\n'
        f'<rect width="{width}" height="{height}" fill="#fff"/>\n{groups}'
        f'<text x="{_MARGIN}" y="{height - _MARGIN}" fill="#59636e">{escape(caption)}</text>\n</svg>\n'
    )


def _panel(panel: Panel, highlighted: str) -> str:
    title, unit, values = panel
    shapes = [f'<text y="12" font-weight="bold">{escape(title)}</text>\n']
    for line, (name, value) in enumerate(values.items(), 1):
        top, length = line * _LINE + 2, value / max(values.values()) * _LONGEST_BAR
        colour, weight = ("#0969da", "bold") if name == highlighted else ("#afb8c1", "normal")
        text = f'<text y="{top + 11}" font-weight="{weight}"'
        shapes.append(
            f"{text}>{escape(name)}</text>"
            f'<rect x="{_NAME_WIDTH}" y="{top}" width="{length:.1f}" height="14" fill="{colour}"/>'
            f'{text} x="{_NAME_WIDTH + length + 6:.1f}">{figure(value)} {unit}</text>\n'
        )
    return "".join(shapes)
