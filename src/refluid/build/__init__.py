"""What both dialects build programs from: parameters, tensors, control flow and training."""
