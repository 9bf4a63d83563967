"""The options of `compare` that say what to score."""

from typing import Annotated, Any

from fastimpute.cli.experiment_io import option


def _option(metavar: str, help: str) -> Any:
    return option(panel="Scores", metavar=metavar, help=help)


_METRICS = (
    "nrmse (the default), rmse, mae, mde, nmape, mre, r2, pfc, interval_score, downstream or "
    "module.function. The first ranks."
)
Metric = Annotated[str | None, _option("A,B", _METRICS)]
Level = Annotated[float, _option("SHARE", "What bounds are meant to cover.")]
TestSize = Annotated[float | None, _option("SHARE", "Score only rows that no method learns from.")]
Target = Annotated[str | None, _option("COLUMN", "What --model predicts. No method sees it.")]
Model = Annotated[str | None, _option("SPEC", "Such as sklearn.linear_model.Ridge:alpha=2.")]
Scoring = Annotated[str | None, _option("NAME", "The model's scikit-learn scorer.")]
