"""Cross-validation, baselines, scores and plots."""
