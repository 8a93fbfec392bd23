"""`paddle.vision.models`."""

from refluid.api.v2.vision.models.lenet import *
from refluid.api.v2.vision.models.mobilenetv1 import *
from refluid.api.v2.vision.models.mobilenetv2 import *
from refluid.api.v2.vision.models.resnet import *
from refluid.api.v2.vision.models.vgg import *
