"""Inference on fitted models: selection of K and C, null-hypothesis tests, stability and uncertainty."""
