"""What is said of any set of trees: support, twins, rivals, importance, scores on new rows."""
