"""An optical fibre grouted into the rock above a coal seam, read after each excavation step."""

import numpy as np
import pandas as pd

from fastimpute.options import check_count
from fastimpute.samples.signals import delayed, wander

FIBRE_LAYERS = ("rock", "modulus")
_MODULUS_GPA = {"sandstone": 24.0, "siltstone": 15.0, "mudstone": 8.0, "limestone": 33.0}
_SPACING_M = 0.5
_UNSTRAINED_GHZ = 10.85
_NOISE_GHZ = 0.0006
_POINTS_PER_FRACTURE = 32


def fibre(
    seed: int = 0, *, positions: int = 127, steps: int = 6, layers: bool = False
) -> pd.DataFrame:
    """Brillouin frequency in GHz (positions, steps), indexed by metres, with no gaps.

    Strain peaks grow at fractures as excavation proceeds, and soft rock strains more. `layers`
    adds the columns of `FIBRE_LAYERS`: the rock's name and its modulus in GPa.

    >>> fibre().shape
    (127, 6)
    >>> list(fibre(positions=500, steps=2, layers=True))
    ['step_1', 'step_2', 'rock', 'modulus']
    """
    check_count("positions", positions)
    check_count("steps", steps)
    rng = np.random.default_rng(seed)
    thickness = rng.integers(9, 26, positions // 9 + 1)
    rock_of_layer = rng.integers(1, len(_MODULUS_GPA), len(thickness)).cumsum() % len(_MODULUS_GPA)
    rock = np.repeat(rock_of_layer, thickness)[:positions]
    modulus = np.array(list(_MODULUS_GPA.values()))[rock]
    # The grout and the instrument's resolution blur each boundary.
    softness = delayed(delayed((15 / modulus) ** 0.4, 1.0)[::-1], 1.0)[::-1]

    progress = np.arange(1, steps + 1) / steps
    sag = delayed(delayed(wander(rng, positions + 40, 30), 6), 6)[40:]
    strain = np.outer(0.012 + 0.014 * sag, progress)
    for start in range(0, positions, _POINTS_PER_FRACTURE):
        centre = start + rng.uniform(0.1, 0.9) * _POINTS_PER_FRACTURE
        width, height, opens = rng.uniform([3, 0.02, 0], [8, 0.08, 0.6])
        sign = 1 if rng.random() < 0.75 else -0.5
        near = np.arange(max(0, start - 64), min(positions, start + 96))
        peak = sign * height * np.exp(-0.5 * ((near - centre) / width) ** 2)
        strain[near] += np.outer(peak, 1 / (1 + np.exp((opens - progress) / 0.15)))

    laid_in = 0.002 * delayed(wander(rng, positions, 6), 2)
    noise = _NOISE_GHZ * rng.standard_normal((positions, steps))
    frequency = _UNSTRAINED_GHZ + laid_in[:, None] + softness[:, None] * strain + noise
    table = pd.DataFrame(
        frequency.round(6),
        pd.Index(_SPACING_M * np.arange(positions), name="position"),
        [f"step_{step + 1}" for step in range(steps)],
    )
    if layers:
        table["rock"] = pd.Categorical.from_codes(rock, list(_MODULUS_GPA))
        table["modulus"] = modulus
    return table
