"""The two dialects that scripts are written in: Fluid, and Paddle 2."""
