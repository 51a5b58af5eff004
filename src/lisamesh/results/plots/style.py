"""What the figures share. Their margins are fixed, because a layout engine draws each twice."""

from collections.abc import Mapping
from io import BytesIO
from typing import Any

import numpy as np
from matplotlib.axis import Axis
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullLocator
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from ...errors import InputError
from ..records import FORMAT_VERSION

LIGHT, DARK, GREY, TRUE = "#9ecae1", "#08519c", "#969696", "#d94801"
HALF, WHOLE = 5.6, 11.4  # inches, for a figure that takes half of the page's width or all of it


def panels(
    width: float, height: float, rows: int = 1, columns: int = 1, **options: Any
) -> tuple[Figure, Any]:
    figure = Figure(figsize=(width, height), dpi=130)
    figure.subplots_adjust(0.8 / width, 0.52 / height, 1 - 0.15 / width, 1 - 0.3 / height)
    return figure, figure.subplots(rows, columns, **options)


def plain_log(axis: Axis, subs: tuple[float, ...] = (1,)) -> None:
    """Labels such as 0.1 and 10, which need no typesetting and so draw quickly."""
    axis.set_major_locator(LogLocator(subs=subs))
    axis.set_major_formatter("{x:g}")
    axis.set_minor_locator(NullLocator())


def stored(parts: Mapping[str, Any], name: str) -> Any:
    if name not in parts:
        raise InputError("This figure needs a run's report. Run `lisamesh report` on its folder.")
    return parts[name]


def png_of(figure: Figure) -> bytes:
    """With a palette, which takes a third of the space and less time to compress."""
    (canvas := FigureCanvasAgg(figure)).draw()
    picture, stream = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB"), BytesIO()
    picture = picture.quantize(128, Image.Quantize.FASTOCTREE)
    # The palette's colours are means, so its white is not quite white.
    colours = np.reshape(picture.getpalette() or [], (-1, 3))
    colours[colours.min(axis=1) > 250] = 255
    picture.putpalette(colours.ravel().tolist())
    (notes := PngInfo()).add_text("format_version", str(FORMAT_VERSION))
    picture.save(stream, "png", pnginfo=notes)
    return stream.getvalue()
