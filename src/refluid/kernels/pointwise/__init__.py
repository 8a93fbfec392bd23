"""Any chain of pointwise operators as one pass over memory, forward and backward."""
