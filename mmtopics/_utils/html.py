"""Small tables for notebooks. Every cell is shown as text."""

from collections.abc import Collection, Iterable, Sequence
from html import escape

_LONGEST_CELL = 200


def table(
    caption: str,
    headings: Sequence[str],
    rows: Iterable[Sequence[object]],
    alarming: Collection[int] = (),
) -> str:
    """An HTML table under a caption. The rows whose numbers are in `alarming` are bold and red."""

    def line(tag: str, cells: Sequence[object], style: str = "") -> str:
        texts = (escape(_shortened(str(cell))) for cell in cells)
        content = "".join(f'<{tag} style="text-align:left">{text}</{tag}>' for text in texts)
        return f"<tr{style}>{content}</tr>"

    red = ' style="color:#d22;font-weight:bold"'
    body = "".join(line("td", row, red * (number in alarming)) for number, row in enumerate(rows))
    # Jupyter's MathJax would read labels such as "$5 or $10" as mathematics.
    start = f'<div class="tex2jax_ignore mathjax_ignore"><p>{escape(caption)}</p>'
    return f"{start}<table>{line('th', headings)}{body}</table></div>"


def _shortened(text: str) -> str:
    return text if len(text) <= _LONGEST_CELL else f"{text[:_LONGEST_CELL]}…"
