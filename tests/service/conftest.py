from contextlib import ExitStack

import pytest

from calibration.camera.fit import fit_camera
from calibration.soft_sensor.demo import fit_demo_model
from simulators.billet.frames import generate_blackbody_frames
from tests.service.harness import Service


@pytest.fixture
def serve(tmp_path):
    """Start `steelsight serve` on the given tables of a plant file. It must log no traceback."""
    services = []
    with ExitStack() as stack:

        def start(tables, **options):
            services.append(stack.enter_context(Service(tmp_path, tables, **options)))
            return services[-1]

        yield start
    for service in services:
        assert "Traceback" not in service.log, service.log


@pytest.fixture(scope="session")
def caster_files(tmp_path_factory):
    """The simulated camera's calibration and the simulated caster's soft sensor."""
    directory = tmp_path_factory.mktemp("caster")
    fit_camera(generate_blackbody_frames()).save(directory / "camera.npz")
    fit_demo_model().save(directory / "soft.npz")
    return directory
