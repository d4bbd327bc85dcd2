"""Where a regressor that version 0.1.0 pickled looks for its encoding."""

from np_lightning.tables.encoding import Encoding as Encoding
