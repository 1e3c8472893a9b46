"""Tables as plain text, for reports."""

import io
from collections.abc import Iterable, Sequence


def render(header: Sequence[str], rows: Iterable[Sequence[str]], total: Sequence[str] = ()) -> str:
    """Lay out text cells, all but the first column to the right. No markup is interpreted."""
    from rich import box, console, table  # only reports pay for this import

    grid = table.Table(box=box.SIMPLE_HEAD if not total else box.HORIZONTALS, show_edge=False)
    for index, title in enumerate(header):
        grid.add_column(title, justify="right" if index else "left")
    for row in rows:
        grid.add_row(*row)
    if total:
        grid.add_section()
        grid.add_row(*total)
    text = io.StringIO()
    screen = console.Console(
        file=text, width=400, markup=False, emoji=False, color_system=None, force_jupyter=False
    )
    screen.print(grid)
    return "\n".join(line.rstrip() for line in text.getvalue().splitlines())
