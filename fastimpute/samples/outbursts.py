"""Records of coal and gas outbursts, and of working faces where none happened."""

import numpy as np
import pandas as pd

from fastimpute.options import check_count

OUTBURST_LABEL = "outcome"
_ACCIDENT_SHARE = 62 / 133
_INCOMPLETE_SHARE = 27 / 62
# The median, the spread of the logarithm, and the loadings on gassiness and on crushed coal.
_FEATURES = {
    "gas_content": (11.0, 0.32, 0.85, 0.10),  # m³/t
    "gas_pressure": (1.2, 0.50, 0.80, 0.20),  # MPa
    "release_velocity": (14.0, 0.40, 0.35, 0.75),  # mmHg
    "porosity": (5.5, 0.30, 0.30, 0.55),  # %
    "firmness": (0.45, 0.45, -0.10, -0.85),  # Protodyakonov's f
}


def outburst(seed: int = 0, *, records: int = 133, gaps: bool = False) -> pd.DataFrame:
    """Five features and the class `outcome`, "outburst" or "safe": (records, 6), in no order.

    62 of 133 records are accidents. With `gaps`, 27 of those lack one or more of the last three
    features, as in the published table; the other values are the same as without.

    >>> table = outburst(gaps=True)
    >>> table.shape, int(table.isna().any(axis=1).sum())
    ((133, 6), 27)
    """
    check_count("records", records, 2)
    rng = np.random.default_rng(seed)
    median, spread, *rest = np.array(list(_FEATURES.values())).T
    loadings = np.array(rest)
    causes = rng.standard_normal((records, 2))
    own = np.sqrt(1 - (loadings**2).sum(axis=0)) * rng.standard_normal((records, len(_FEATURES)))
    scores = causes @ loadings + own
    values = (median * np.exp(spread * scores)).round(3)

    # An outburst needs both gas and weak coal, so the weaker of the two counts most.
    gas, weakness = scores[:, :2].mean(axis=1), (scores[:, 2] - scores[:, 4]) / 2
    risk = np.minimum(gas, weakness) + 0.3 * (gas + weakness) + 0.3 * rng.standard_normal(records)
    accidents = np.argsort(-risk)[: round(records * _ACCIDENT_SHARE)]
    if gaps:
        rows = rng.choice(accidents, round(len(accidents) * _INCOMPLETE_SHARE), replace=False)
        lost = (rng.integers(1, 8, len(rows))[:, None] >> np.arange(3)) & 1
        values[rows, 2:] = np.where(lost, np.nan, values[rows, 2:])
    table = pd.DataFrame(values, columns=list(_FEATURES))
    is_accident = np.isin(np.arange(records), accidents).astype(np.int8)
    table[OUTBURST_LABEL] = pd.Categorical.from_codes(is_accident, ["safe", "outburst"])
    return table
