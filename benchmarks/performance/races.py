"""How soon distimpute reaches the error of the most accurate peer."""

from dataclasses import replace
from typing import Any

from features import PEERS, Feature
from inputs import Inputs
from measuring import measure

Found = dict[str, Any]
SLOW_SECONDS, GRACE_SECONDS = 30, 8
TRAINING_SHARE = 0.7


def best_peer(measured: dict[str, dict[str, Found]], shape: str, size: str) -> Found | None:
    """The most accurate one's figures, with its `name` and the seconds `allowed` to match it."""
    runs = [measured.get(f"{shape}/{name}", {}).get(size, {}) | {"name": name} for name in PEERS]
    best = min((run for run in runs if "error" in run), key=lambda run: run["error"], default=None)
    if best is None:
        return None
    seconds = best["seconds"]
    return best | {"allowed": seconds / 2 if seconds > SLOW_SECONDS else seconds + GRACE_SECONDS}


def hurried(feature: Feature, inputs: Inputs, allowed: float, patience: float) -> Found:
    """Run under a time limit, which is chosen by the clock alone and never by the error.

    A run with next to no training shows what the rest takes, and training gets most of the spare.
    """

    def under(seconds: float) -> Found:
        command = (*feature.command, "--time-limit", str(seconds))
        return measure(replace(feature, command=command), inputs, patience) | {"limit": seconds}

    least = under(0.1)
    spare = round(TRAINING_SHARE * (allowed - least.get("seconds", allowed)), 1)
    return under(spare) if spare > least["limit"] else least
