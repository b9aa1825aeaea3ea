"""The posterior over trees: moves, kernels, their adaptation, runs, diagnostics and pooling."""
