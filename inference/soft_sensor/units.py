"""Declared temperature units."""

import unicodedata

_KELVIN, _CELSIUS, _FAHRENHEIT = (1.0, 0.0), (1.0, 273.15), (5 / 9, 459.67 * 5 / 9)
_SCALES = {
    **dict.fromkeys(("k", "°k", "degk", "kelvin"), _KELVIN),
    **dict.fromkeys(("c", "°c", "degc", "celsius"), _CELSIUS),
    **dict.fromkeys(("f", "°f", "degf", "fahrenheit"), _FAHRENHEIT),
}


def get_kelvin_scale(unit: str | None) -> tuple[float, float] | None:
    """The factor and the offset that give kelvin; None if `unit` is not a temperature's."""
    text = unicodedata.normalize("NFKC", (unit or "").replace("º", "°"))
    return _SCALES.get("".join(text.casefold().split()))


def are_different_scales(one: str | None, other: str | None) -> bool:
    """Whether both are temperatures, on different scales."""
    scales = {get_kelvin_scale(one), get_kelvin_scale(other)}
    return len(scales - {None}) > 1


def is_same_unit(one: str, other: str) -> bool:
    return (get_kelvin_scale(one) or one) == (get_kelvin_scale(other) or other)
