"""Array algorithms under the estimators: sparse rows, initialization, acceleration and bitsets."""
