"""Tensor regression and classification as scikit-learn estimators."""

from seaglass.tensor.estimators.classifier import TensorClassifier
from seaglass.tensor.estimators.regressors import TensorRegressor, TensorRegressorCV

__all__ = ["TensorClassifier", "TensorRegressor", "TensorRegressorCV"]
