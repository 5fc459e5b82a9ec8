"""A plot as image files, made without pyplot."""

import io

from survmark.report import style
from survmark.report.document import Plot

DPI = 300


def render(plot: Plot, formats: tuple[str, ...] = ("svg", "png")) -> dict[str, bytes]:
    """The figure in each format. The same plot gives the same bytes."""
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    images = {}
    with style.settings(from_defaults=True):
        figure = Figure(plot.size, dpi=DPI)
        FigureCanvasAgg(figure)
        figure.set_gid(style.OWN_FIGURE)
        figure.set_layout_engine("constrained")
        axes = figure.subplots(*(plot.grid or (1, 1)), squeeze=False)
        plot.draw(axes if plot.grid else axes[0, 0])
        for ax in figure.axes:
            style.keep_text_plain(ax)
        if engine := figure.get_layout_engine():  # lay out once, and not again for each format
            engine.execute(figure)
            figure.set_layout_engine(None)
        for kind in formats:
            buffer = io.BytesIO()
            figure.savefig(buffer, format=kind, dpi=DPI, metadata={"Date": None})
            images[kind] = buffer.getvalue()
    return images
