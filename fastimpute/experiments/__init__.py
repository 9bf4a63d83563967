"""Gap masks, metrics, the runner for repeated experiments, statistics, and the studies."""
