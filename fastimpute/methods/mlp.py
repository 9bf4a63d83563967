"""The back-propagation network baseline."""

import warnings
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fastimpute.kernels.policy import Floats, Ints
from fastimpute.methods.base import FillMethod
from fastimpute.methods.factors import record_ends
from fastimpute.methods.neighbours import axis_is_input, closest_sensors, completed_inputs
from fastimpute.options import check_count
from fastimpute.tables.fills import Fills
from fastimpute.tables.table import StandardTable

_MAX_TRAINING_ROWS = 5000
_WEIGHT_DECAY = 0.01
# Along the axis, ±3 lets small starting weights put their bends anywhere in the record.
_AXIS_REACH = 3.0
# Training is chaotic: unrounded, the last digit left by a change of unit gives another network.
_GRAIN = 2.0**-9


class Network(NamedTuple):
    """The weights and biases of the hidden layer and of the output."""

    weights: list[Floats]
    biases: list[Floats]

    def predict(self, inputs: Floats) -> Floats:
        hidden = np.tanh(inputs @ self.weights[0] + self.biases[0])
        return np.asarray(hidden @ self.weights[1][:, 0] + self.biases[1])


@dataclass(frozen=True)
class MLPFit:
    """The `ends` of the axis at `fit`, and for each column its input `sensors` and its network.

    `has_axis` is False if the rows were only numbered.
    """

    ends: Floats
    sensors: list[Ints]
    networks: dict[int, Network]
    n_iter: int
    has_axis: bool


@dataclass(kw_only=True, repr=False, eq=False)
class MLP(FillMethod[MLPFit]):
    """A network per column (scikit-learn's `MLPRegressor`) on the axis, drivers and other sensors.

    Parameters
    ----------
    n_hidden : int
        Units of the one hidden layer, which is tanh.
    n_sensors : int
        How many of the most correlated other sensors are inputs. With 0, each column is filled
        from the axis and the drivers, which may be labels such as rock layers.
    max_iter : int
        Steps of L-BFGS, on at most 5,000 evenly spread readings.
    """

    name = "mlp"
    uses_labels = True
    shown = ("n_iter",)

    n_hidden: int = 10
    n_sensors: int = 8
    max_iter: int = 200

    def check_options(self) -> None:
        super().check_options()
        check_count("n_hidden", self.n_hidden)
        check_count("n_sensors", self.n_sensors, least=0)
        check_count("max_iter", self.max_iter)

    def learn(self, table: StandardTable) -> MLPFit:
        sensors, networks, steps = closest_sensors(table, self.n_sensors), {}, [1]
        fitted = MLPFit(record_ends(table.axis.at), sensors, {}, 1, table.axis.kind != "rows")
        complete, seed = completed_inputs(table), self.draw_seed()
        for j in np.flatnonzero(table.n_labels == 0).tolist():
            rows = np.flatnonzero(~table.missing[:, j])
            rows = rows[:: -(-len(rows) // _MAX_TRAINING_ROWS)]
            inputs = self._inputs(fitted, table, complete, rows, j)
            if inputs.shape[1]:
                networks[j], taken = self._train(inputs, table.values[rows, j], seed)
                steps.append(taken)
        return replace(fitted, networks=networks, n_iter=max(steps))

    def _train(self, inputs: Floats, target: Floats, seed: int) -> tuple[Network, int]:
        """Also returns the steps taken."""
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.neural_network import MLPRegressor

        network = MLPRegressor(
            hidden_layer_sizes=(self.n_hidden,),
            activation="tanh",
            solver="lbfgs",
            alpha=_WEIGHT_DECAY,
            max_iter=self.max_iter,
            random_state=seed,
        )
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # the step limit is the budget
            network.fit(*(np.round(part / _GRAIN) * _GRAIN for part in (inputs, target)))
        return Network(network.coefs_, network.intercepts_), int(network.n_iter_)

    def _inputs(
        self, fitted: MLPFit, table: StandardTable, complete: Floats, rows: Ints, j: int
    ) -> Floats:
        parts = [complete[np.ix_(rows, fitted.sensors[j])]]
        for k in np.flatnonzero(table.is_driver):
            if table.n_labels[k]:
                parts.append(table.values[rows, k, None] == np.arange(table.n_labels[k]))
            elif k != j:
                parts.append(complete[rows, k, None])
        if axis_is_input(table, fitted.has_axis, fitted.sensors[j]):
            place = np.interp(table.axis.at[rows], fitted.ends, [-_AXIS_REACH, _AXIS_REACH])
            parts.append(place[:, None])
        return np.hstack(parts)

    def estimate(self, fitted: MLPFit, table: StandardTable) -> Fills:
        complete, fills = completed_inputs(table), np.full_like(table.values, np.nan)
        for j, network in fitted.networks.items():
            rows = np.flatnonzero(table.missing[:, j])
            fills[rows, j] = network.predict(self._inputs(fitted, table, complete, rows, j))
        return Fills(*table.gaps, fills[table.missing])
