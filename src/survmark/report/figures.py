"""A plot as a figure: on the screen, or as image files made without pyplot."""

import io
import warnings
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any

from survmark.errors import warn
from survmark.report import style
from survmark.report.document import Plot

if TYPE_CHECKING:
    from matplotlib.figure import Figure

DPI = 300


def show(plot: Plot) -> Any:
    """Draw on a new pyplot figure, and return the two-dimensional array of its Axes."""
    with style.settings(with_pyplot=True):
        from matplotlib import pyplot

        return _draw(plot, pyplot.figure(figsize=plot.size))


def render(plot: Plot, formats: tuple[str, ...] = ("svg", "png")) -> dict[str, bytes]:
    """The figure as "svg", "png" or both. The same plot gives the same bytes."""
    with style.settings(from_defaults=True), warnings.catch_warnings():
        from matplotlib.backends.backend_agg import FigureCanvasAgg
        from matplotlib.figure import Figure
        from matplotlib.image import imsave

        warnings.filterwarnings("ignore", "Glyph .* missing")  # one for each letter; see below
        figure = Figure(plot.size, dpi=DPI)
        canvas: Any = FigureCanvasAgg(figure)
        _draw(plot, figure)
        if engine := figure.get_layout_engine():  # lay out once, and not again for each format
            engine.execute(figure)
            figure.set_layout_engine(None)
        files, quickly = {kind: io.BytesIO() for kind in formats}, {"compress_level": 3}
        with ThreadPoolExecutor(1) as beside:  # compressing frees the GIL
            if "png" in formats:
                canvas.draw()
                pixels = files["png"], canvas.buffer_rgba()
                written = beside.submit(imsave, *pixels, format="png", dpi=DPI, pil_kwargs=quickly)
            if "svg" in formats:
                figure.savefig(files["svg"], format="svg", dpi=DPI, metadata={"Date": None})
        if "png" in formats:
            written.result()
        lacks_glyphs = "png" in formats and _lacks_glyphs(figure)
    if lacks_glyphs:
        warn("The font of the PNG figures lacks some characters of your names. Use the SVG files.")
    return {kind: file.getvalue() for kind, file in files.items()}


def _draw(plot: Plot, figure: "Figure") -> Any:
    figure.set_gid(style.OWN_FIGURE)
    figure.set_layout_engine("constrained")
    axes = figure.subplots(*(plot.grid or (1, 1)), squeeze=False)
    plot.draw(axes if plot.grid else axes[0, 0])
    for ax in figure.axes:
        style.keep_text_plain(ax)
    return axes


def _lacks_glyphs(figure: "Figure") -> bool:
    from matplotlib.font_manager import findfont, get_font
    from matplotlib.text import Text

    letters = {letter for text in figure.findobj(Text) for letter in text.get_text()}
    font = get_font(findfont("DejaVu Sans"))
    return not all(font.get_char_index(ord(letter)) for letter in letters - {"\n"})
