"""``--without PART``, which shows what one part of the table predictor gains."""

from np_lightning.gp import warps
from np_lightning.tabular import slant
from np_lightning.timeseries import jumps, search, stationary

#: For each part, the attributes that switch it off: a threshold that nothing can meet, or a function with no effect.
PARTS = {
    "jumps": [(jumps, "MAX_JUMPS", 0)],
    "noise-by-level": [(jumps.NoiseByLevel, "factor", lambda self, t: 1)],
    "reversion": [(stationary, "MIN_ROWS", 10**9)],
    "special-days": [(search, "working_days", lambda country: []), (search, "recurring_dates", lambda t, y: [])],
    "slant": [(slant, "MIN_ROWS", 10**9)],
    "gentler-warps": [(warps, "SHARP_BELOW", 0)],
}


def add_option(parser):
    parser.add_argument("--without", nargs="+", choices=PARTS, default=[], help="Parts of the predictor to leave out.")


def switch_off(parts):
    for module, name, value in (setting for part in parts for setting in PARTS[part]):
        assert hasattr(module, name)
        setattr(module, name, value)
