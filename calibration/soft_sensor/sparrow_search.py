"""ILGSSA: the sparrow search with an improved logistic start and golden-sine moves (Eq. 8 to 11).

A misprint is corrected: c₁ is -π(1 - τ) + πτ.
"""

import math
from collections.abc import Callable

import numpy as np

from inference.soft_sensor.timeline import FloatArray

_TAU = (math.sqrt(5) - 1) / 2
C1, C2 = -math.pi * (1 - _TAU) + math.pi * _TAU, -math.pi * _TAU + math.pi * (1 - _TAU)
POPULATION, GENERATIONS, FINDER_COUNT, GUARD_COUNT, SAFETY_THRESHOLD = 20, 20, 14, 8, 0.6
"""The paper's settings, with 70% finders and 40% guards. It does not give the population."""
_MU = 3.99


def generate_logistic_sequence(count: int, rng: np.random.Generator) -> FloatArray:
    """Eq. 8. It runs across the population: within two dimensions it would never iterate."""
    points = rng.random(2).tolist()
    while len(points) < count:
        older, newer = points[-2:]
        points.append(_MU * newer * (1 - newer) + (4 - _MU) * older * (1 - older))
    return np.array(points[:count])


def run_sparrow_search(
    fitness: Callable[[FloatArray], float],
    low: FloatArray,
    high: FloatArray,
    rng: np.random.Generator,
) -> FloatArray:
    """The position between `low` and `high` with the lowest `fitness`."""
    size = len(low)
    start = generate_logistic_sequence(POPULATION * size, rng).reshape(POPULATION, size)
    positions = low + start * (high - low)
    scores = np.array([fitness(position) for position in positions])

    def try_move(index: int, position: FloatArray) -> None:
        if (score := fitness(position := position.clip(low, high))) < scores[index]:
            positions[index], scores[index] = position, score

    def apply_golden_sine(origin: FloatArray, goal: FloatArray, own: FloatArray) -> FloatArray:
        sine, step = math.sin(rng.uniform(0, 2 * math.pi)), rng.uniform(0, math.pi)
        return origin * abs(sine) - step * sine * np.abs(C1 * goal - C2 * own)

    for _ in range(GENERATIONS):
        ranking = np.argsort(scores, kind="stable")
        positions, scores = positions[ranking], scores[ranking]
        (best, worst), safe = positions[[0, -1]], rng.random() < SAFETY_THRESHOLD
        for index, own in enumerate(positions[:FINDER_COUNT]):  # Eq. 9
            try_move(index, apply_golden_sine(own, best, own) if safe else own + rng.normal())
        # Eq. 10. With 70% finders, every follower is in the worse half, so none is a near one.
        for index, own in enumerate(positions[FINDER_COUNT:], FINDER_COUNT):
            try_move(index, apply_golden_sine(np.full(size, rng.normal()), worst, own))
        for index in rng.choice(POPULATION, GUARD_COUNT, replace=False).tolist():  # Eq. 11
            own, best, worst = positions[[index, int(scores.argmin()), int(scores.argmax())]]
            if scores[index] > scores.min():
                try_move(index, best + rng.normal(size=size) * np.abs(own - best))
            else:
                difference = scores[index] - scores.max() - 1e-12
                try_move(index, own + rng.uniform(-1, 1) * np.abs(own - worst) / difference)
    return np.asarray(positions[scores.argmin()])
