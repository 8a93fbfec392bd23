"""Operators that exchange values between the processes of one job."""
