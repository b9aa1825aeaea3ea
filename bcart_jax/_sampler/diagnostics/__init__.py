"""The verdict and the errors, from comparing groups; the evidence and its cross-checks."""
