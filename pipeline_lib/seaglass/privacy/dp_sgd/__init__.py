"""DP-SGD: the plan, each example's clipped gradient, and the noisy descent."""
