import pytest

from tests.helpers import RELEASES


@pytest.fixture(params=RELEASES[1:], ids=lambda folder: folder.name)
def release(request):
    """The folder of each release whose samples ``write_samples.py`` made."""
    return request.param
