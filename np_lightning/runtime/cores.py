"""The CPU cores that this process may use."""

import joblib


def allowed_cores() -> int:
    """A scheduler's affinity or a container's quota may grant fewer than the machine has."""
    return joblib.cpu_count()
