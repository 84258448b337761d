"""The `[[tuyere]]` and `[[strand]]` tables."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from core.settings import Settings
from drivers.genicam.settings import GenICamSettings
from inference.billet.settings import BilletSettings
from inference.tuyere.settings import TuyereSettings
from service.plant.address import SIMULATOR_SCHEME, parse_strand_source, parse_tuyere_source
from service.plant.names import Id, SignalName
from service.plant.signals import PlantState

# Steel below 700 K emits too little light to be measured.
SteelKelvin = Annotated[float, Field(ge=700, le=2000)]


class Camera(Settings):
    id: Id
    source: str | Path = Field(repr=False)
    loop: bool = False
    """Play a file or a recording again when it ends."""
    model: Path | None = None
    """A network from `train`, instead of the shipped one."""
    genicam: GenICamSettings = GenICamSettings()
    restart_delay_s: float = Field(default=60, ge=0, le=86400)
    """How long alarms stay suppressed after a planned stop has ended."""

    @property
    def simulated(self) -> bool:
        return str(self.source).startswith(SIMULATOR_SCHEME)

    @model_validator(mode="after")
    def _validate_loop(self) -> Self:
        if self.loop and not isinstance(self.source, Path):
            raise ValueError("loop is for files and recordings only")
        return self


class Tuyere(Camera, TuyereSettings):
    source: Annotated[str | Path, AfterValidator(parse_tuyere_source)] = Field(repr=False)
    coal_off: PlantState | None = None
    wind_off: PlantState | None = None
    fps: float | None = Field(default=None, gt=0, le=1000)
    """The frame rate of a video file that states none, or a wrong one."""
    ca_file: Path | None = None
    """The PEM certificate that signs an rtsps:// or https:// camera's certificate."""


class Limits(Settings):
    low_k: SteelKelvin | None = None
    high_k: SteelKelvin | None = None
    spot_low_k: SteelKelvin | None = None
    spot_high_k: SteelKelvin | None = None
    """`low_k` and `high_k` apply to the mean; these apply to `min_k` and `max_k`."""
    dead_band_k: float = Field(default=3, ge=0)
    """How far the temperature must return inside a limit to clear its alarm."""
    delay_s: float = Field(default=3, ge=0)
    """How long the temperature must stay outside a limit to raise its alarm."""

    @model_validator(mode="after")
    def _validate_order(self) -> Self:
        for prefix, low_k, high_k in (
            ("", self.low_k, self.high_k),
            ("spot_", self.spot_low_k, self.spot_high_k),
        ):
            if low_k and high_k and low_k + self.dead_band_k >= high_k:
                raise ValueError(
                    f"{prefix}high_k must be above {prefix}low_k by more than dead_band_k"
                )
        return self


class Grade(Settings):
    """One steel grade's overrides. An omitted key keeps the strand's value."""

    emissivity: float | None = Field(default=None, gt=0, le=1)
    limits: Limits | None = None
    region_limits: dict[str, Limits] = Field(default_factory=dict)


class Strand(Camera, BilletSettings):
    source: Annotated[str | Path, AfterValidator(parse_strand_source)] = Field(repr=False)
    calibration: Path
    no_cast: PlantState | None = None
    speed_signal: SignalName | None = None
    """The casting speed, in m/min."""
    limits: Limits = Limits()
    region_limits: dict[str, Limits] = Field(default_factory=dict)
    grade_signal: SignalName | None = None
    grades: dict[str, Grade] = Field(default_factory=dict)
    cut_signal: SignalName | None = None
    """A pulse at each cut, or a counter of cuts. With it, each billet gets a record."""
    cut_distance_m: float | None = Field(default=None, ge=0, le=100)
    """Along the strand, from the middle of the view to the cut when `cut_signal` reports it."""
    heat_signal: SignalName | None = None
    """The heat of the steel at the camera."""

    def get_limit_tables(self) -> dict[str, Limits]:
        """Every table of limits, by its key in the plant file."""
        owners: dict[str, Strand | Grade] = {f"grades.{n}.": g for n, g in self.grades.items()}
        tables = {}
        for prefix, owner in ({"": self} | owners).items():
            tables[f"{prefix}limits"] = owner.limits or Limits()
            tables |= {f"{prefix}region_limits.{n}": own for n, own in owner.region_limits.items()}
        return tables

    @model_validator(mode="after")
    def _validate_references(self) -> Self:
        for limits in (self.region_limits, *(g.region_limits for g in self.grades.values())):
            if unknown := limits.keys() - self.regions.keys():
                raise ValueError(f"region_limits names {min(unknown)!r}, which is not in regions")
        if bool(self.grades) != bool(self.grade_signal):
            raise ValueError("set both grade_signal and grades, or neither")
        if self.cut_signal is None and (self.heat_signal or self.cut_distance_m is not None):
            raise ValueError("heat_signal and cut_distance_m need cut_signal")
        return self
