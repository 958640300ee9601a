"""Forecasting from a panel: windows, splits in time, baselines and the saved model."""
