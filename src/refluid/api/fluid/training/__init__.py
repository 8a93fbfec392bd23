"""What only Fluid trains with: schedules, averaging, evaluators and metrics."""
