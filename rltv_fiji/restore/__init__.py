"""One channel at one time point. `stack.py` has its whole way."""
