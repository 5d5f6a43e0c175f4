"""One look for all figures, without touching pyplot or the user's settings."""

import io
import re
from collections.abc import Callable
from functools import cache
from typing import Any

import matplotlib
from cycler import cycler
from matplotlib import font_manager
from matplotlib.figure import Figure

STYLE: Any = {
    "text.parse_math": False,  # A column called "$ per $100" is not mathematics.
    "text.usetex": False,
    "axes.formatter.use_mathtext": False,
    "axes.prop_cycle": cycler(color=["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#666"]),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
    "font.size": 9,
    "legend.frameon": False,
}
# The files of such fonts on Linux, macOS and Windows.
_EAST_ASIAN = re.compile(
    r"NotoSansCJK-Regular|NotoSans(SC|TC|JP|KR)|SourceHanSans.*Regular|wqy-|DroidSansFallback|ipa(ex)?g\.|"
    r"Arial Unicode|PingFang|Hiragino Sans|AppleSDGothic|msyh\.|YuGothR|malgun\.",
    re.IGNORECASE,
)


@cache
def _fonts() -> list[str]:
    """Matplotlib's own font, then any installed ones for Chinese, Japanese and Korean, which it lacks."""
    names = []
    for path in sorted(filter(_EAST_ASIAN.search, font_manager.findSystemFonts())):
        font_manager.fontManager.addfont(path)
        names.append(font_manager.FontProperties(fname=path).get_name())
    return list(dict.fromkeys(["DejaVu Sans", *names]))


class Plot(Figure):
    """A figure that a notebook shows by itself."""

    def _repr_png_(self) -> bytes:
        return png(self)


def draw[T](function: Callable[[T, Figure], None], subject: T) -> Figure:
    with matplotlib.rc_context(STYLE | {"font.family": _fonts()}):
        figure = Plot(figsize=(7.5, 3.6), layout="constrained")
        function(subject, figure)
    return figure


def png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    with matplotlib.rc_context(STYLE | {"font.family": _fonts()}):
        figure.savefig(buffer, format="png", dpi=130, pil_kwargs={"compress_level": 3})
    return buffer.getvalue()
