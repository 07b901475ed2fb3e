"""The commands of `pathflow-bayes`. Each has `add_arguments(parser)` and `run(arguments)`."""
