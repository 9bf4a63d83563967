"""One model for many short series: an autoregression about each one's level, and its validation."""
