"""The functions of Paddle 2.2, over the same operators as Fluid's layers."""
