"""`steelsight train dehaze` on a simulated site unlike the training scenes, checked against truth.

python -m benchmarks.billet_adaptation {turbulent,coalescing}
"""

import sys
import tempfile
from pathlib import Path

from benchmarks.billet_scoring import compute_rmse_k, score_footage, simulate_footage
from calibration.dehaze.adaptation import adapt_network
from inference.billet.settings import BilletSettings
from tests.inference.billet.held_out import build_unusual_site


def main(mist):
    site = simulate_footage(build_unusual_site(mist, 0), frame_count=300)
    with tempfile.TemporaryDirectory() as directory:
        model = Path(directory) / "site.onnx"
        result = adapt_network([site.frames], site.calibration, BilletSettings(), model)
        print(f"own score: {result.old_k:.2f} K shipped, {result.new_k:.2f} K adapted")
        # Other steel, under the same site's mist and camera.
        for seed in (1, 2, 3):
            footage = simulate_footage(build_unusual_site(mist, seed), frame_count=120, scored=80)
            shipped_k, adapted_k = (
                compute_rmse_k(score_footage(footage, m)) for m in (None, model)
            )
            print(f"true RMSE: {shipped_k:.2f} K shipped, {adapted_k:.2f} K adapted")


if __name__ == "__main__":
    main(sys.argv[1])
