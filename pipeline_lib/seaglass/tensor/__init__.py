"""Graph-regularized tensor regression."""
