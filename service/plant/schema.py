"""The plant file's tables. Each measurement's own keys are defined beside its monitor."""

from collections import Counter
from pathlib import Path
from typing import ClassVar, Literal, Self

from pydantic import Field, model_validator

from core.settings import Settings
from drivers.opcua_settings import OpcUaSourceSettings
from service.network import is_loopback
from service.plant.address import parse_genicam_serial
from service.plant.cameras import Strand, Tuyere
from service.plant.sharing import (
    describe_indistinct_cameras,
    find_indistinct_cameras,
    get_source_key,
)
from service.plant.signals import Signal
from service.plant.soft_sensor import SoftSensor
from service.protocols.registry import ProtocolTables

MAX_CAMERAS = 256


class Server(Settings):
    reloadable_keys: ClassVar = frozenset(
        {
            "history_days",
            "alarm_days",
            "billet_days",
            "max_history_mb",
            "max_clips_mb",
            "max_billet_maps_mb",
        }
    )

    host: str = Field(default="127.0.0.1", min_length=1)
    """Shared by HTTP, OPC UA and Modbus. Any address but loopback requires tokens."""
    port: int = Field(default=8080, ge=1, le=65535)
    data_dir: Path = Path("data")
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """`auto` uses CUDA where it works. `cuda` refuses to start without it."""
    inference_server: bool = False
    """Use the inference server on the CPU too. With CUDA it is always used."""
    video_workers: int | None = Field(default=None, ge=1, le=64)
    """Processes that share the video streams. The default is one per core, at most four."""
    allowed_hosts: tuple[str, ...] = ()
    """Additional DNS names under which clients reach this service."""
    require_tokens: bool = False
    """Require tokens on loopback too, as behind a reverse proxy."""
    tls_certificate: Path | None = None
    tls_key: Path | None = None
    history_days: float = Field(default=30, gt=0, le=36500)
    """How long readings, signals and clips are kept."""
    alarm_days: float = Field(default=730, gt=0, le=36500)
    """How long ended alarms and the audit trail are kept."""
    billet_days: float = Field(default=365, gt=0, le=36500)
    """How long billet records are kept."""
    max_billet_maps_mb: float = Field(default=2_000, ge=1)
    max_history_mb: float = Field(default=27_000, ge=1)
    max_clips_mb: float = Field(default=2_000, ge=1)

    @property
    def on_loopback(self) -> bool:
        return is_loopback(self.host)

    @model_validator(mode="after")
    def _validate_tls_pair(self) -> Self:
        if (self.tls_certificate is None) != (self.tls_key is None):
            raise ValueError("give both tls_certificate and tls_key, or neither")
        return self


class Plant(ProtocolTables):
    server: Server = Server()
    tuyeres: tuple[Tuyere, ...] = Field(default=(), alias="tuyere", max_length=MAX_CAMERAS)
    strands: tuple[Strand, ...] = Field(default=(), alias="strand", max_length=MAX_CAMERAS)
    soft_sensors: tuple[SoftSensor, ...] = Field(default=(), alias="soft_sensor", max_length=256)
    signals: tuple[Signal, ...] = Field(default=(), alias="signal")
    opcua_source: OpcUaSourceSettings | None = None

    @property
    def cameras(self) -> tuple[Tuyere | Strand, ...]:
        return (*self.tuyeres, *self.strands)

    @model_validator(mode="after")
    def _validate_references(self) -> Self:
        ids = [camera.id for camera in self.cameras] + [s.id for s in self.soft_sensors]
        links = [sensor.strand for sensor in self.soft_sensors if sensor.strand]
        for description, names in (
            ("the id", ids),
            ("the signal", [signal.name for signal in self.signals]),
            ("a soft sensor for the strand", links),
        ):
            if duplicates := [name for name, count in Counter(names).items() if count > 1]:
                raise ValueError(f"{description} {duplicates[0]!r} is given twice")
        if unknown := set(links) - {strand.id for strand in self.strands}:
            raise ValueError(
                f"a soft sensor names the strand {min(unknown)!r}, which is not defined"
            )
        if any(signal.node for signal in self.signals) != (self.opcua_source is not None):
            raise ValueError("give both [opcua_source] and a [[signal]] with a node, or neither")
        return self

    @model_validator(mode="after")
    def _validate_genicam_sharing(self) -> Self:
        """A GenICam camera can be opened only once."""
        cameras = [camera for camera in self.cameras if parse_genicam_serial(camera.source)]
        for camera, other in find_indistinct_cameras(cameras):
            raise ValueError(describe_indistinct_cameras(camera, other))
        first_by_source: dict[str | Path, Tuyere | Strand] = {}
        for camera in cameras:
            first = first_by_source.setdefault(camera.source, camera)
            if get_source_key(camera) != get_source_key(first):
                raise ValueError(
                    f"{camera.id} and {first.id} have the same source, so they need the same "
                    "kind of table and the same genicam settings"
                )
        return self

    @model_validator(mode="after")
    def _validate_protocols(self) -> Self:
        for protocol in self.protocols:
            protocol.validate_plant(self)
        return self
