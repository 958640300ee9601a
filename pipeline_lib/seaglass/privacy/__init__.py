"""Differential privacy: noise, its accounting, private inputs, DP-SGD, PATE and the audit."""
