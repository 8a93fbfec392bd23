"""Operators on sequences: rows that a LoD divides, or a padded batch with its lengths."""
