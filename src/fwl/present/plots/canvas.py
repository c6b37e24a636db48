"""The look that plots share, and saving them."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

from fwl.columns.level_values import shown
from fwl.data.read import PathLike
from fwl.data.write import atomic_path, check_writable
from fwl.errors import FwlError
from fwl.present.formats import escape

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

INK, MUTED, GRID = "#1f2933", "#66727f", "#e4e7eb"
BLUE, ORANGE, SLATE = "#1f6fb2", "#d4591c", "#52606d"
LINE_COLOURS = (BLUE, ORANGE, "#2a8f6b", "#8a56ac", "#b8860b", "#c2417f", "#1aa3b8", "#7a4b2a")
_PICTURES = (".png", ".svg", ".pdf", ".jpg", ".jpeg")


def literal(text: object, most: int = 40) -> str:
    """A user's name as matplotlib shows it unchanged, cut short if it is long."""
    whole = escape(shown(text))
    return (whole if len(whole) <= most else whole[: most - 1] + "…").replace("$", r"\$")


def new_figure(width: float, height: float, managed: bool = True) -> Figure:
    """A figure that pyplot can show; or, unless `managed`, one that leaves pyplot alone."""
    if managed:
        from matplotlib.pyplot import figure

        return figure(figsize=(width, height), layout="constrained")
    from matplotlib.figure import Figure

    return Figure(figsize=(width, height), layout="constrained")


def axes_or_new(ax: Axes | None, width: float = 6.4, height: float = 4.4) -> Axes:
    """The caller's axes, or those of a new figure."""
    return new_figure(width, height).add_subplot() if ax is None else ax


def figure_of(ax: Axes) -> Any:
    """The whole figure that holds some axes."""
    return ax.figure.figure


def set_title(ax: Axes, title: str) -> None:
    """The title, with room beneath it for a subtitle."""
    ax.set_title(title, loc="left", color=INK, fontsize=11.5, fontweight="bold", pad=22)


def dress(ax: Axes, title: str, subtitle: str, xlabel: str, ylabel: str) -> None:
    """Titles, labels and a quiet frame. Users' names in them must have passed through `literal`."""
    set_title(ax, title)
    below = {"xycoords": "axes fraction", "textcoords": "offset points"}
    ax.annotate(subtitle, (0, 1), (0, 7), color=MUTED, fontsize=9.5, **below)  # type: ignore[arg-type]
    ax.set_xlabel(xlabel, color=INK)
    ax.set_ylabel(ylabel, color=INK)
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(MUTED)
    ax.tick_params(colors=MUTED, labelsize=9)
    ax.set_axisbelow(True)


def check_picture(path: PathLike, force: bool) -> None:
    """Refuse, before any long work, a picture that could not be written."""
    if not os.fspath(path).lower().endswith(_PICTURES):
        raise FwlError(f"Cannot write a picture to '{path}'. End its name with .png, .svg, .pdf or .jpg.")
    check_writable(path, force)


def save_picture(figure: Figure, path: PathLike, force: bool) -> None:
    """Write a figure whole or not at all."""
    with atomic_path(path, force) as scratch:
        figure.savefig(scratch, dpi=150)
