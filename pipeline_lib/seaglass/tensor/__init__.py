"""Graph-regularized tensor regression: the scikit-learn estimators and their weights."""
