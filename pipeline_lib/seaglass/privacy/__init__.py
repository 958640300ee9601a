"""Differential privacy: noise, its accounting, private inputs, DP-SGD, PATE and the audit.

`run` charges and draws every release, and `table_run` adds what training on a table needs. Each
method's `pipeline` spends such a run, for arrays, the study, the flows and `training` alike.
"""
