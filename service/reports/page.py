"""The report template: one self-contained HTML file."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from jinja2 import Template
from matplotlib.figure import Figure

from core.files import write_file_atomically


@dataclass(frozen=True)
class Section:
    """A heading, then whichever of text, table and figures are given. Text is escaped."""

    heading: str
    text: str = ""
    table: Sequence[Sequence[object]] = ()
    """The first row is the header."""
    figures: Sequence[Figure] = field(default_factory=tuple)


def create_figure(*, width_in: float = 9.0, height_in: float = 3.2) -> Figure:
    """Pass `parse_math=False` with any label that holds a user's text."""
    return Figure(figsize=(width_in, height_in), dpi=100, layout="constrained")


def write_report(path: Path, title: str, sections: Sequence[Section]) -> None:
    source = Path(__file__).with_name("page.html").read_text(encoding="utf-8")
    page = Template(source, autoescape=True).render(
        title=title, sections=sections, encode_png=_encode_png
    )
    with write_file_atomically(path) as temporary_path:
        temporary_path.write_text(page, encoding="utf-8")


def _encode_png(figure: Figure) -> str:
    image = io.BytesIO()
    figure.savefig(image, format="png")
    return base64.b64encode(image.getvalue()).decode()
