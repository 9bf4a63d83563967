"""LS-SVM along a profile: each column is filled from its own readings."""

from dataclasses import dataclass
from itertools import pairwise, starmap
from typing import Any

import numpy as np

from fastimpute.kernels.policy import as_array
from fastimpute.kernels.svm.profiles import Profile
from fastimpute.kernels.threads import chunks, run_tasks
from fastimpute.methods.base import FillMethod
from fastimpute.methods.lssvm.profiles import (
    ProfileModel,
    check_wavelet,
    denoised,
    fill_column,
    tune_profiles,
)
from fastimpute.options import check_choice, check_positive
from fastimpute.tables.fills import Fills, normal_fills
from fastimpute.tables.table import StandardTable

_SHARED_COLUMNS = 16
_THREADED_ROWS = 256


@dataclass(frozen=True)
class LSSVMProfiles:
    """A model for each column, and the SD of the positions at `fit`."""

    models: list[ProfileModel]
    spread: float


@dataclass(kw_only=True, repr=False, eq=False)
class LSSVM(FillMethod[LSSVMProfiles]):
    """Fill profiles, such as a fibre's, by a least-squares support vector machine on position.

    `drivers` are rock-layer attributes, as numbers or labels. Held-out error sets their weight.
    `result.sensors` has each column's `gamma`, `sigma2`, `held_out_error` and `layer_weight`.

    Parameters
    ----------
    gamma, sigma2 : float, optional
        Fixed values, with `sigma2` on standardised positions. Each is tuned if absent.
    criterion : "blocks", "loo" or "likelihood"
        What tuning minimises: the error on hidden stretches as long as the gap, the
        leave-one-out error, or the marginal likelihood's deviance.
    denoise : bool or str
        Train on readings denoised with this wavelet; True is "db4". Output keeps the raw readings.
    long_gaps : "checked" or "lssvm"
        "checked" leaves a long gap to the fallback, unless LS-SVM beat a straight line on
        hidden stretches of that length.

    The other parameters are those of every imputer.
    """

    name = "lssvm"
    needs_order = True
    has_bounds = True
    uses_labels = True

    gamma: float | None = None
    sigma2: float | None = None
    criterion: str = "blocks"
    denoise: bool | str = False
    long_gaps: str = "checked"

    def check_options(self) -> None:
        super().check_options()
        check_positive("gamma", self.gamma)
        check_positive("sigma2", self.sigma2)
        check_choice("criterion", self.criterion, ("blocks", "loo", "likelihood"))
        check_choice("long_gaps", self.long_gaps, ("checked", "lssvm"))
        if self.denoise not in (True, False):
            check_wavelet(self.denoise)

    def learn(self, table: StandardTable) -> LSSVMProfiles:
        profile, spread = _profile(table), float(table.axis.at.std())
        models = [ProfileModel(1.0, []) for _ in table.columns]
        sigma = None if self.sigma2 is None else self.sigma2**0.5 * spread
        by_mask: dict[bytes, list[int]] = {}
        for j in np.flatnonzero(~table.is_driver & (table.n_labels == 0)).tolist():
            by_mask.setdefault(np.packbits(table.missing[:, j]).tobytes(), []).append(j)

        def tune(group: list[int]) -> None:
            values = table.values[:, group]
            tuned = tune_profiles(profile, values, self.criterion, self.gamma, sigma)
            for j, model in zip(group, tuned, strict=True):
                models[j] = model

        alike = by_mask.values()
        groups = [same[part] for same in alike for part in chunks(len(same), _SHARED_COLUMNS)]
        run_tasks(tune, groups, _threads(table))
        return LSSVMProfiles(models, spread)

    def estimate(self, fitted: LSSVMProfiles, table: StandardTable) -> Fills:
        wavelet = self.denoise if isinstance(self.denoise, str) else "db4"
        checked, fills = self.long_gaps == "checked", np.empty((2, *table.values.shape))

        def fill(rows: slice, profile: Profile, j: int) -> None:
            y = as_array(table.values[rows, j])
            smooth = denoised(y, profile.at, wavelet) if self.denoise else y
            found = fill_column(profile, y, smooth, fitted.models[j], checked)
            fills[:, rows, j][:, np.isnan(y)] = found

        sites = [(rows, _profile(table, rows)) for rows in starmap(slice, pairwise(table.starts))]
        tasks = [(*site, j) for site in sites for j in range(len(table.columns))]
        run_tasks(lambda task: fill(*task), tasks, _threads(table))
        values, variances = fills[:, table.missing]
        estimate = normal_fills(table.gaps, values, variances, self.level)
        estimate.per_column = self._diagnostics(fitted, table)
        return estimate

    def _diagnostics(self, fitted: LSSVMProfiles, table: StandardTable) -> dict[str, Any]:
        """The model for single lost readings."""
        rows = np.full((len(fitted.models), 4), np.nan)
        for row, model, scale in zip(rows, fitted.models, table.scale, strict=True):
            if model.classes:
                sigma, gamma, weight, _ = model.classes[0].setting
                row[:] = gamma, (sigma / fitted.spread) ** 2, model.classes[0].error * scale, weight
        names = ("gamma", "sigma2", "held_out_error", "layer_weight")[: 3 + table.is_driver.any()]
        return dict(zip(names, rows.T, strict=False))


def _threads(table: StandardTable) -> int | None:
    return None if len(table.values) >= _THREADED_ROWS else 1


def _profile(table: StandardTable, rows: slice = slice(None)) -> Profile:
    """Positions and layers. A layer's label is one indicator each; its gaps take the nearest."""
    at, values = as_array(table.axis.at[rows]), table.values[rows]
    layers = [np.empty((len(at), 0))]
    for j in table.is_driver.nonzero()[0]:
        read = np.flatnonzero(~np.isnan(values[:, j]))
        column = np.zeros(len(at))
        if len(read):
            middles = (at[read[1:]] + at[read[:-1]]) / 2
            column = values[read[np.searchsorted(middles, at)], j]
        labels = np.arange(table.n_labels[j])
        layers.append(column[:, None] == labels if len(labels) else column[:, None])
    return Profile(at, as_array(np.concatenate(layers, axis=1)))
