import pytest

from tests.service.live.plant_harness import PlantHarness


@pytest.fixture
def harness():
    return PlantHarness()
