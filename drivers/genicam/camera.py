"""Frames from GenICam cameras.

Each generator opens its camera on the first iteration, applies the settings, and releases all on
`close`. A process can load a producer only once at a time, so give each camera its own.
"""

import math
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from core.errors import SourceError
from core.frames import Frame, PrismFrame
from drivers.genicam.binding import translate_errors
from drivers.genicam.discovery import add_cleanup, open_devices
from drivers.genicam.features import FeatureMap
from drivers.genicam.sensor_state import read_master_gain_db, read_sensor_settings
from drivers.genicam.sensors import Sensor, configure_mono, configure_prism
from drivers.genicam.settings import GenICamSettings
from drivers.genicam.streams import DataStream, StreamImage
from drivers.genicam.timing import PAIR_TOLERANCE_S, MonotonicClock, TimestampPairer

OnDrop = Callable[[int], None]
"""Takes the number of frames lost since the last one delivered."""

FRAME_TIMEOUT_S = 2.0
_POLL_INTERVAL_S = 0.005
_REFRESH_INTERVAL_S = 1.0
_MAX_LATCH_S = 0.004


def read_mono(serial: str, settings: GenICamSettings, on_drop: OnDrop) -> Generator[Frame]:
    """Grey frames from a camera with one sensor."""
    with _open_cameras([serial], settings) as (stack, (device,)):
        sensor = Sensor(device, FeatureMap(serial, device))
        configure_mono(sensor, settings)
        acquisition = _Acquisition(stack, [sensor], on_drop)
        for _, image in acquisition.poll_images():
            yield Frame(acquisition.register_delivery(image), image.format.to_grey(image.counts))


def read_prism(serial: str, settings: GenICamSettings, on_drop: OnDrop) -> Generator[PrismFrame]:
    """Pairs from one device with two streams, or from two devices if `nir_serial` is set."""
    serials = [serial] if settings.nir_serial is None else [serial, settings.nir_serial]
    with _open_cameras(serials, settings) as (stack, devices):
        visible, nir = _get_prism_sensors(serials, devices)
        configure_prism(visible, nir, settings)
        metadata = _read_metadata(visible, nir)
        acquisition = _Acquisition(stack, [visible, nir], on_drop)
        pairer = TimestampPairer[StreamImage]()
        refreshed_s = -math.inf
        index = 0
        for stream, image in acquisition.poll_images():
            if image.timestamp_s is None:
                raise SourceError(
                    f"Camera {serial} sends no timestamps, so its images cannot be paired. "
                    "Use the vendor's own producer."
                )
            if stream == 0 and abs(image.timestamp_s - refreshed_s) >= _REFRESH_INTERVAL_S:
                metadata["camera_c"] = visible.features.get("DeviceTemperature")
                if _measure_clock_offset(visible, nir, pairer):
                    refreshed_s = image.timestamp_s
            if pair := pairer.add(stream, image.timestamp_s, image):
                colour, mono = pair
                if not colour.format.is_colour or mono.format.is_colour:
                    raise SourceError(f"Camera {serial} has its streams swapped. Reset it.")
                # The buffer's format is the one that the image is demosaiced with.
                metadata["sensor_settings"] = metadata["sensor_settings"] | {
                    "visible.BayerPhase": colour.format.layout
                }
                yield PrismFrame(
                    name=f"{index:06d}",
                    time_s=acquisition.register_delivery(colour, mono),
                    visible=colour.format.to_rgb(colour.counts),
                    nir=mono.counts,
                    bits=mono.format.bits,
                    **metadata,
                )
                index += 1


class _Acquisition:
    """The running streams of one camera, with drop counting and timeouts."""

    def __init__(self, stack: ExitStack, sensors: list[Sensor], on_drop: OnDrop) -> None:
        self._serial = sensors[0].features.serial
        self._on_drop = on_drop
        self._clock = MonotonicClock()
        self._sequence_numbers = [0] * len(sensors)
        self._delivered_count = 0
        period_s = 1 / (sensors[0].select_source().get("AcquisitionFrameRate") or 1)
        self._frame_timeout_s = max(FRAME_TIMEOUT_S, 3.5 * period_s)
        # Long enough that ordinary losses do not trigger it.
        self._valid_frame_timeout_s = max(2 * FRAME_TIMEOUT_S, 10 * period_s)
        self._streams = [DataStream(stack, sensor) for sensor in sensors]
        # The second device first, so that it is ready when the first begins to drive it.
        for features in dict.fromkeys(sensor.features for sensor in reversed(sensors)):
            features.try_set("TLParamsLocked", 1)
            add_cleanup(stack, features.try_set, "TLParamsLocked", 0)
            features.execute("AcquisitionStart")
            add_cleanup(stack, features.execute, "AcquisitionStop")

    def poll_images(self) -> Iterator[tuple[int, StreamImage]]:
        """Yield each complete image with its stream's index."""
        received_at = delivered_at = time.monotonic()
        while True:
            buffer_count, delivered_count = self._count_buffers(), self._delivered_count
            polled_at = time.monotonic()
            for index, stream in enumerate(self._streams):
                if image := stream.poll_image():
                    yield index, image
            # Time that the consumer spent on a frame does not count towards the timeouts.
            if self._delivered_count > delivered_count:
                delivered_at = time.monotonic()
            if self._count_buffers() > buffer_count:
                received_at = time.monotonic()
            elif polled_at - received_at > self._frame_timeout_s:
                raise SourceError(
                    f"Camera {self._serial} has sent nothing for {self._frame_timeout_s:.1f} s. "
                    "Check its power, cable and trigger."
                )
            else:
                time.sleep(_POLL_INTERVAL_S)
            if polled_at - delivered_at > self._valid_frame_timeout_s:
                raise SourceError(
                    f"Camera {self._serial} has sent only corrupt or unpaired images for "
                    f"{self._valid_frame_timeout_s:.0f} s. "
                    "Check its packet size, bandwidth and synchronisation."
                )

    def register_delivery(self, *images: StreamImage) -> float:
        """Report the frames dropped before this one, and return its time in seconds."""
        sequence_numbers = [image.sequence_number for image in images]
        dropped_count = (
            max(
                current - previous
                for current, previous in zip(sequence_numbers, self._sequence_numbers, strict=True)
            )
            - 1
        )
        self._sequence_numbers = sequence_numbers
        self._delivered_count += 1
        if dropped_count:
            self._on_drop(dropped_count)
        return self._clock.compute_time_s(images[0].timestamp_s, time.monotonic())

    def _count_buffers(self) -> int:
        return sum(stream.buffer_count for stream in self._streams)


@contextmanager
def _open_cameras(
    serials: list[str], settings: GenICamSettings
) -> Iterator[tuple[ExitStack, list[Any]]]:
    with (
        ExitStack() as stack,
        translate_errors(f"Lost camera {serials[0]}", "Check its power and cable."),
    ):
        yield stack, open_devices(stack, settings.producer, serials)


def _get_prism_sensors(serials: list[str], devices: list[Any]) -> list[Sensor]:
    features = [FeatureMap(serial, device) for serial, device in zip(serials, devices, strict=True)]
    if len(devices) == 2:
        return list(map(Sensor, devices, features, strict=False))
    sources = features[0].get_choices("SourceSelector")
    if len(devices[0].data_stream_ids) < 2 or len(sources) < 2:
        raise SourceError(
            f"Camera {serials[0]} shows one sensor, and a strand needs two. If its NIR sensor is "
            "a device of its own, set nir_serial. Otherwise try the vendor's own producer."
        )
    return [Sensor(devices[0], features[0], sources[index], index) for index in (0, 1)]


def _read_metadata(visible: Sensor, nir: Sensor) -> dict[str, Any]:
    """The settings read back from the camera, as `PrismFrame` fields."""
    visible.features.try_set("DeviceTemperatureSelector", "Sensor")
    return {
        "camera_serial": visible.features.serial,
        "exposure_visible_ms": visible.get_exposure_ms(),
        "exposure_nir_ms": nir.get_exposure_ms(),
        "gain_visible_db": read_master_gain_db(visible.select_source()),
        "gain_nir_db": read_master_gain_db(nir.select_source()),
        "sensor_settings": read_sensor_settings(visible.select_source(), "visible")
        | read_sensor_settings(nir.select_source(), "nir"),
    }


def _measure_clock_offset(
    visible: Sensor, nir: Sensor, pairer: TimestampPairer[StreamImage]
) -> bool:
    """Update the pairer's clock offset. Devices without a latch must be synchronised by PTP.

    Returns False if every attempt exceeded `_MAX_LATCH_S`.
    """
    sensors = (visible, nir)
    if visible.device is nir.device or not all(
        s.features.has_feature("TimestampLatch") for s in sensors
    ):
        return True
    for _ in range(5):
        started = time.monotonic()
        for sensor in sensors:
            sensor.features.execute("TimestampLatch")
        elapsed_s = time.monotonic() - started
        if elapsed_s < _MAX_LATCH_S:
            first_s, second_s = (
                (sensor.features.get("TimestampLatchValue") or 0) * sensor.get_tick_s()
                for sensor in sensors
            )
            # The second was latched later than the first, by at most `elapsed_s`.
            pairer.offset_s = second_s - first_s - elapsed_s / 2
            pairer.tolerance_s = PAIR_TOLERANCE_S + elapsed_s / 2
            return True
    return False
