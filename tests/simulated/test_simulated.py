from pathlib import Path

import pytest
from torch.utils import backend_registration

from np_lightning.models import MODELS
from tests.helpers import record_of, start, succeed


@pytest.mark.slow
@pytest.mark.skipif(
    not hasattr(backend_registration, "_setup_privateuseone_for_python_backend"), reason="this torch is too old"
)
@pytest.mark.parametrize("widest", ["float64", "float32"])
def test_every_model_and_command_works_on_another_device(widest):
    succeed(start(widest, script=Path(__file__).with_name("scenarios.py")))
    outcomes = record_of(".", "outcomes.json")
    assert {cls.__name__ for cls in MODELS} | {"planted faults", "bandit", "bo"} <= set(outcomes)
    failures = [f"{title}: {trace}" for title, trace in outcomes.items() if trace]
    assert not failures, "\n".join(failures)
