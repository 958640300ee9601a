"""Games, the Kernel SHAP estimator and instance importance."""
