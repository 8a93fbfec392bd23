"""Operators that passes put in place of several others. No layer emits them."""
