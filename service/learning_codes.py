"""The reason codes of a monitor's initial learning, which ends by itself and is not a fault."""

from inference.billet.reasons import StrandReason
from inference.tuyere.reasons import TuyereReason

LEARNING_CODES: frozenset[str] = frozenset({StrandReason.LEARNING, TuyereReason.NO_PLUME_YET})
