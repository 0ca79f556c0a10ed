"""The look of every figure, and the HTML page that holds them.

    page = Page("Title", folder)
    figure, (left, right) = panels(1, 2)
    page.figure("name", figure, "Caption.")   # also writes folder/name.png
    page.write()                              # folder/index.html

All text that a page is given is shown as text, never as markup.
"""

import base64
import html
import io
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure

# Okabe and Ito's colours, which readers with colour blindness can tell apart.
BLUE, ORANGE, GREEN, RED = "#0072b2", "#e69f00", "#009e73", "#d55e00"
PURPLE, SKY, GREY, BLACK = "#cc79a7", "#56b4e9", "#8c8c8c", "#000000"
# For magnitudes and for signed values. Missing values are grey in both.
MAGNITUDE = matplotlib.colormaps["magma"].with_extremes(bad="#b0b0b0")
SIGNED = matplotlib.colormaps["RdBu_r"].with_extremes(bad="#b0b0b0")

matplotlib.rcParams.update(
    {
        "axes.prop_cycle": f"cycler(color={[BLUE, ORANGE, GREEN, RED, PURPLE, SKY, GREY]})",
        "axes.spines.right": False,
        "axes.spines.top": False,
        "axes.titlesize": 10,
        "figure.dpi": 110,
        "font.size": 9,
        "image.origin": "lower",
        "legend.frameon": False,
        "lines.linewidth": 1.3,
    }
)

CSS = """
body { font: 15px/1.5 system-ui, sans-serif; color: #222; background: #fff;
       max-width: 70rem; margin: 2rem auto; padding: 0 1rem }
h1 { overflow-wrap: anywhere }
h2 { margin-top: 2.5rem; border-bottom: 1px solid #ddd }
figure { margin: 1.5rem 0 }
img { max-width: 100% }
figcaption { color: #555 }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { text-align: left; padding: .2rem 1.2rem .2rem 0; border-bottom: 1px solid #eee }
pre { background: #f6f6f6; padding: 1rem; overflow-x: auto }
.warning { background: #fff3df; border-left: 4px solid #e69f00; padding: .5rem 1rem }
"""


class InputError(Exception):
    """Input that cannot be drawn. The message names the file and the cause."""


def run_command(command: Callable[[], Path]) -> None:
    """Prints the path that `command` wrote, or exits with its error on one line."""
    try:
        print(f"wrote {command()}")
    except (InputError, OSError) as error:
        sys.exit(f"error: {error}")


def panels(
    rows: int = 1, columns: int = 1, size: tuple[float, float] | None = None
) -> tuple[Figure, list[Any]]:
    """A figure and its axes, row by row. `size` is the whole figure's, in inches."""
    figure = Figure(figsize=size or (min(4.8 * columns, 10.0), 3.3 * rows), layout="constrained")
    return figure, list(figure.subplots(rows, columns, squeeze=False).flat)


def literal(text: str) -> str:
    """A user's `text` as a label, in which Matplotlib would read $…$ as a formula."""
    return text.replace("$", r"\$")


def write(path: Path, content: bytes) -> None:
    """Replaces `path` in one step, so that a browser never loads half a file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(path.name + ".part")
    draft.write_bytes(content)
    draft.replace(path)


def save(figure: Figure, path: Path) -> bytes:
    """Writes a PNG and returns its bytes."""
    image = io.BytesIO()
    figure.savefig(image, format="png", metadata={"Software": None})
    write(path, image.getvalue())
    return image.getvalue()


def shown(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.6g}"
    return "" if value is None else str(value)


def element(tag: str, value: object) -> str:
    return f"<{tag}>{html.escape(shown(value))}</{tag}>"


class Page:
    """One HTML file that needs no other. Its figures are also saved beside it."""

    def __init__(self, title: str, folder: Path) -> None:
        self.title, self.folder = title, folder
        self.parts = [element("h1", title)]

    def heading(self, text: str) -> None:
        self.parts.append(element("h2", text))

    def paragraph(self, text: str) -> None:
        self.parts.append(element("p", text))

    def warning(self, text: str) -> None:
        self.parts.append(f'<p class="warning">{html.escape(text)}</p>')

    def listing(self, text: str) -> None:
        self.parts.append(element("pre", text))

    def table(self, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        lines = [[element("th", name) for name in header]]
        lines += [[element("td", cell) for cell in row] for row in rows]
        body = "\n".join(f"<tr>{''.join(line)}</tr>" for line in lines)
        self.parts.append(f"<table>{body}</table>")

    def figure(self, name: str, figure: Figure, caption: str) -> None:
        data = base64.b64encode(save(figure, self.folder / f"{name}.png")).decode()
        image = f'<img alt="{html.escape(name)}" src="data:image/png;base64,{data}">'
        self.parts.append(f"<figure>{image}{element('figcaption', caption)}</figure>")

    def write(self, name: str = "index.html") -> Path:
        head = [
            '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            element("title", self.title),
            f"<style>{CSS}</style>",
        ]
        # A folder's name may hold bytes that are no text.
        write(self.folder / name, "\n".join([*head, *self.parts, ""]).encode(errors="replace"))
        return self.folder / name
