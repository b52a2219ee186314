import os

import pytest
from hypothesis import HealthCheck, settings

from tests.servers import Service
from watchnext.threads import use_one_thread

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
use_one_thread()
for name in [name for name in os.environ if name.startswith("WATCHNEXT_")]:
    del os.environ[name]


@pytest.fixture
def service(tmp_path):
    """Not yet started."""
    with Service(tmp_path / "data") as service:
        yield service
