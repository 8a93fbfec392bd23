"""Two text classifiers in two programs that share one embedding."""
