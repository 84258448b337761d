"""The stored form of the site model. Field names are stored keys."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from inference.billet.kalman import GainState

_VIEW_KEYS = ("frame_px", "travel", "crop", "geometry")


class SiteState(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    version: Literal[1] = 1
    learnt_with: dict[str, Any]
    """The fingerprint of the calibration and the settings."""
    frames: int = Field(default=0, ge=0)
    colour_flicker: float = 0.0
    nir_flicker: float = 0.0
    clear_colour: float | None = None
    clear_frames: int = 0
    baselines: dict[str, float] = {}
    """The clear zone's colour at commissioning, for each emissivity that has been set."""
    drift: float = 0.0
    maps: dict[str, list[list[float]]] = {}
    gain: GainState | None = None
    unverified: bool = False
    """A previous baseline was lost, so `baselines` may include a film on the window."""
    unmeasured_cells: str | None = Field(default=None, pattern="^([0-9a-f]{2})*$")
    """The cells without a value at commissioning, as packed bits in hexadecimal."""
    billet_px: int = 0
    """The billet's area at commissioning, in working pixels."""
    registration: list[float] | None = Field(default=None, min_length=7, max_length=7)
    """The registration's parameters at commissioning."""


def restore_state(stored: dict[str, Any] | None, fingerprint: dict[str, Any]) -> SiteState:
    """Only a change of `commissioned` discards the window's baseline.

    The baseline is a property of the steel, so it outlives a calibration or a view. Otherwise a
    refit would make a fouled window the new normal.
    """
    if stored is None:
        return SiteState(learnt_with=fingerprint)
    try:
        state = SiteState.model_validate(stored)
    except ValidationError:
        return SiteState(learnt_with=fingerprint, unverified=True)
    previous = state.learnt_with
    if previous.get("commissioned") != fingerprint["commissioned"]:
        return SiteState(learnt_with=fingerprint)
    maps = state.maps.values()
    if previous == fingerprint and all(m and m[0] and len(set(map(len, m))) == 1 for m in maps):
        return state
    carried = {"clear_colour", "baselines", "drift", "unverified"}
    if all(previous.get(key) == fingerprint.get(key) for key in _VIEW_KEYS):
        carried |= {"unmeasured_cells", "billet_px"}
    return SiteState(learnt_with=fingerprint, **state.model_dump(include=carried))
