import warnings
from pathlib import Path

import matplotlib
import pytest
from matplotlib import font_manager
from matplotlib.figure import Figure

from np_lightning.storage.figures import figure_bytes

pytestmark = pytest.mark.renders

SCRIPT_A = "\U0001d49c"  # which the usual font lacks, and matplotlib's STIX has


def drawn(text):
    figure = Figure(figsize=(1, 1))
    figure.text(0, 0.5, text)
    with warnings.catch_warnings(record=True, action="always") as caught:
        return figure_bytes(figure, "png"), [str(each.message) for each in caught]


@pytest.mark.parametrize("installed", [[], ["STIXGeneral.ttf"]])
def test_a_name_is_drawn_in_any_font_that_has_it_or_else_gets_one_plain_warning(monkeypatch, installed):
    files = [str(Path(matplotlib.get_data_path(), "fonts/ttf", name)) for name in installed]
    monkeypatch.setattr(font_manager, "findSystemFonts", lambda: files)
    (warning,) = drawn(f"温度 {SCRIPT_A} é")[1]
    assert warning.startswith(f"No installed font has the characters 度温{'' if installed else SCRIPT_A},")
    picture, caught = drawn(SCRIPT_A)
    monkeypatch.setattr(font_manager, "findSystemFonts", list)
    assert (picture != drawn(SCRIPT_A)[0] and not caught) == bool(installed)
