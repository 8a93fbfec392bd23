"""`python -m paddle.distributed.launch`."""

from refluid.distributed.launch import launch

__all__ = ["launch"]

if __name__ == "__main__":
    launch()
