"""A matplotlib figure as a file, with fonts for a user's text."""

import io
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

from matplotlib import font_manager, rc_context
from matplotlib.figure import Figure
from matplotlib.ft2font import FT2Font
from matplotlib.text import Text

from np_lightning.storage.files import write_bytes

DPI = 110


def literal(text: str) -> str:
    """A user's text, in which matplotlib would take $ for the start of mathematics."""
    return text.replace("$", r"\$")


def save_figure(figure: Figure, path: Path) -> None:
    write_bytes(path, figure_bytes(figure, path.suffix[1:].lower() or "png"))


def figure_bytes(figure: Figure, file_format: str) -> bytes:
    content = io.BytesIO()
    # Publishers refuse Type 3 fonts, and without a date the same figure is the same file.
    options: dict[str, Any] = {"metadata": {"CreationDate": None}} if file_format == "pdf" else {}
    if lacking := _add_fallback_fonts(figure):
        warnings.warn(
            f"No installed font has the characters {lacking[:20]}, so the picture shows boxes for them. "
            "Install one that does, such as Noto Sans CJK.",
            stacklevel=2,
        )
    with rc_context({"pdf.fonttype": 42}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"Glyph \d+ .* missing from font")
        figure.savefig(content, format=file_format, dpi=DPI, **options)
    return content.getvalue()


def _add_fallback_fonts(figure: Figure) -> str:
    """Gives its texts the installed fonts that have what the usual one lacks. Returns the characters that none has."""
    texts = figure.findobj(Text)
    signs = {sign for text in texts for sign in text.get_text() if sign.isprintable()}
    lacking = _not_in(font_manager.findfont(font_manager.FontProperties()), signs)
    if not lacking:
        return ""
    for file in sorted(font_manager.findSystemFonts()):  # matplotlib's own list misses fonts that came after it
        with suppress(OSError, RuntimeError):  # a font that FreeType cannot scale
            if (rest := _not_in(file, lacking)) != lacking:
                font_manager.fontManager.addfont(file)
                lacking, family = rest, font_manager.get_font(file).family_name
                for text in texts:
                    text.set_fontfamily([*text.get_fontfamily(), family])
    return "".join(sorted(lacking))


def _not_in(font_file: str, signs: set[str]) -> set[str]:
    font = FT2Font(font_file)
    return {sign for sign in signs if not font.get_char_index(ord(sign))}
