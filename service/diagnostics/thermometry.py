"""Compares a strand's one-band and ratio temperatures."""

from core.frames import PrismFrame
from inference.billet.camera import CameraCalibration
from inference.billet.monitor import BilletMonitor
from inference.billet.settings import Region
from inference.loop import InferenceLoop
from service.diagnostics.finding import Level
from service.plant.cameras import Strand

MAX_DISAGREEMENT_K = 15.0
"""Steel is not exactly a grey body, which alone separates the two temperatures by about 6 K."""

_STRIP_COUNT = 4


def compare_thermometry(
    strand: Strand, calibration: CameraCalibration, loop: InferenceLoop, frame: PrismFrame
) -> tuple[Level, str]:
    """Grey attenuation lowers the one-band temperature, but not the ratio temperature."""
    edges = ("left", "right") if strand.travel in ("left", "right") else ("top", "bottom")
    strips = {
        str(index): Region(**{edges[0]: index / _STRIP_COUNT, edges[1]: (index + 1) / _STRIP_COUNT})
        for index in range(_STRIP_COUNT)
    }
    results = []
    for thermometry in ("one-band", "two-colour"):
        changes = {"thermometry": thermometry, "dehazing": "off", "regions": strips}
        monitor = BilletMonitor(strand.model_copy(update=changes), calibration, loop)
        results.append(monitor.process(frame).regions_k or {})
    pairs = [(one_band_k, results[1].get(name)) for name, one_band_k in results[0].items()]
    valid_pairs = [(one_band_k, ratio_k) for one_band_k, ratio_k in pairs if one_band_k and ratio_k]
    if not valid_pairs:
        return (
            Level.WARNING,
            "Too few scale-free pixels to compare one-band and ratio temperatures.",
        )
    # Mist increases the difference, so the strip with the smallest one is the clearest.
    one_band_k, ratio_k = min(valid_pairs, key=lambda pair: pair[1] - pair[0])
    temperatures = f"where the view is clearest: {one_band_k:.0f} K and {ratio_k:.0f} K"
    if abs(ratio_k - one_band_k) <= MAX_DISAGREEMENT_K:
        return Level.OK, f"One-band and ratio temperatures agree {temperatures}."
    causes = (
        "Check for mist everywhere, a dirty window, a closed iris or too high an emissivity."
        if ratio_k > one_band_k
        else "Check for too low an emissivity, an opened iris or a tinted window."
    )
    return Level.WARNING, f"One-band and ratio temperatures disagree {temperatures}. {causes}"
