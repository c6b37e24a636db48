"""The pictures that commands write. A path of None is a picture that was not asked for."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def check_plot(path: str | None, *, force: bool) -> None:
    """Refuse, before any long work, a picture that could not be written."""
    if path is not None:
        from fwl.present.plots.canvas import check_picture

        check_picture(path, force)


def save_plot(
    draw: Callable[[Axes], object], path: str | None, *, force: bool, width: float = 6.4, height: float = 4.4
) -> None:
    """Write the picture that `draw` puts on the axes that it is given. Its size is in inches."""
    if path is not None:
        from fwl.present.plots.canvas import new_figure, save_picture

        figure = new_figure(width, height, managed=False)
        draw(figure.add_subplot())
        save_picture(figure, path, force)
