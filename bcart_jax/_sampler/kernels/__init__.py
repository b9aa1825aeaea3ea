"""Markov kernels. Each is `init` and `step`, and a pytree of its parameters. None learns."""
