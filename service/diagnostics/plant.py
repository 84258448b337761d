"""Runs all checks, in the order in which they are reported."""

import asyncio
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

from core.errors import UserError
from drivers.urls import is_stream_url
from inference.billet.camera import CameraCalibration
from service.diagnostics.cameras import check_source
from service.diagnostics.finding import Finding, Level
from service.diagnostics.networks import check_networks
from service.plant.cameras import Strand, Tuyere
from service.plant.limit_units import find_limit_warnings
from service.plant.schema import Plant
from service.plant.sharing import (
    SourceKey,
    describe_indistinct_cameras,
    find_indistinct_cameras,
    get_source_key,
)
from service.plant.soft_sensor import SoftSensor
from service.plant.validation import find_plant_errors

_MAX_CONCURRENT_CAMERAS = 16


def check_plant(
    plant: Plant, calibrate_simulator: Callable[[], CameraCalibration]
) -> Iterator[Finding]:
    """One component's failure does not stop the others' checks."""
    yield from check_networks(plant, calibrate_simulator)
    errors = dict(find_plant_errors(plant))
    yield from (Finding(Level.FAILED, subject, str(error)) for subject, error in errors.items())
    yield from (_describe_soft_sensor(s) for s in plant.soft_sensors if s.id not in errors)
    for strand in plant.strands:
        if strand.id not in errors:
            yield from (Finding(Level.WARNING, strand.id, t) for t in find_limit_warnings(strand))
    yield from _check_signals(plant)
    for camera, other in find_indistinct_cameras(plant.cameras):
        # Tuyeres may replay one file or simulator, as in a load test.
        if isinstance(camera, Strand) or is_stream_url(camera.source):
            text = describe_indistinct_cameras(camera, other)
            yield Finding(Level.FAILED, camera.id, f"{text}.")
    cameras_by_source: dict[SourceKey, list[Tuyere | Strand]] = {}
    for camera in plant.cameras:
        cameras_by_source.setdefault(get_source_key(camera), []).append(camera)
    pool = ThreadPoolExecutor(_MAX_CONCURRENT_CAMERAS)
    try:
        for findings in pool.map(check_source, cameras_by_source.values()):
            yield from findings
    finally:
        pool.shutdown(cancel_futures=True)


def _describe_soft_sensor(sensor: SoftSensor) -> Finding:
    signals = ", ".join(sensor.get_signal_names(sensor.load_model()).values())
    return Finding(Level.OK, sensor.id, f"{sensor.model.name} needs the signals {signals}.")


def _check_signals(plant: Plant) -> Iterator[Finding]:
    if plant.opcua_source is None:
        return
    # Imported lazily, because asyncua takes a second to import.
    from drivers.opcua import find_unreadable_nodes

    nodes = {signal.name: signal.node for signal in plant.signals if signal.node}
    try:
        faults = asyncio.run(find_unreadable_nodes(plant.opcua_source, nodes))
    except UserError as error:
        yield Finding(Level.FAILED, "OPC UA", str(error))
        return
    for name, fault in faults.items():
        yield Finding(Level.FAILED, "OPC UA", f"{name} is unreadable: {fault}. Check its node.")
    if not faults:
        yield Finding(Level.OK, "OPC UA", f"Signals read: {len(nodes)}.")
