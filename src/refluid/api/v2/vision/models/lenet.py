"""LeNet (LeCun et al., 1998), with the parameter names of Paddle's checkpoints."""

from typing import Any

from refluid.api.v2 import nn
from refluid.api.v2.tensor import flatten
from refluid.ir import Variable

__all__ = ["LeNet"]


class LeNet(nn.Layer):
    """Scores [N, num_classes] for images [N, 1, 28, 28], or for 0 classes features [N, 16, 5, 5]."""

    def __init__(self, num_classes: int = 10) -> None:
        super().__init__()
        self.num_classes = num_classes
        self.features = nn.Sequential(
            nn.Conv2D(1, 6, 3, padding=1),
            nn.ReLU(),
            nn.MaxPool2D(2, 2),
            nn.Conv2D(6, 16, 5),
            nn.ReLU(),
            nn.MaxPool2D(2, 2),
        )
        if num_classes > 0:
            self.fc = nn.Sequential(
                nn.Linear(400, 120), nn.Linear(120, 84), nn.Linear(84, num_classes)
            )

    def forward(self, inputs: Variable) -> Any:
        x = self.features(inputs)
        return self.fc(flatten(x, 1)) if self.num_classes > 0 else x
