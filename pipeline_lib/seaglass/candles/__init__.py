"""Bars, candlestick rules and windows."""
