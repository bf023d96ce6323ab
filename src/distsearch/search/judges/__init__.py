"""The forms of event. The driver imports `base` through the objectives, so nothing here imports PyTorch."""
