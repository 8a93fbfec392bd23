"""The import paths under `paddle.nn` and `paddle.vision`."""

_NN, _VISION = "refluid.api.v2.nn", "refluid.api.v2.vision"
_TOPICS = "attention cells convolution dense normalization recurrent stateless transformer"
_LAYERS = {
    **{f"{_NN}.{topic}": "*" for topic in _TOPICS.split()},
    "refluid.eager": "Layer LayerDict LayerList ParameterList Sequential",
    "refluid.api.fluid.dygraph.nn": "BatchNorm SpectralNorm",
}
# Libraries of models subclass or call these.
_PRIVATE = {
    f"{_NN}.attention": "* _convert_attention_mask",
    f"{_NN}.convolution": "* _ConvNd=_Convolution",
    f"{_NN}.normalization": "* _BatchNormBase _InstanceNormBase",
    f"{_NN}.recurrent": "* RNNBase",
    f"{_NN}.transformer": "* _convert_param_attr_to_list",
}
_LAYER_FILES = (
    "activation common container conv distance layers loss norm pooling rnn transformer vision"
)
_FUNCTIONS = {"refluid.api.v2.nn.functional": "*"}
_FUNCTION_FILES = "activation common conv extension input loss norm pooling vision"
_INITIALIZERS = {"refluid.api.v2.nn.initializer": "*"}
_CLIPS = {
    "refluid.build.training.clipping": "ClipGradByGlobalNorm=GradientClipByGlobalNorm "
    "ClipGradByNorm=GradientClipByNorm ClipGradByValue=GradientClipByValue"
}
_UTILS = {f"{_NN}.utils": "*"}
_MODELS = {f"{_VISION}.resnet": "*"}
_TRANSFORMS = {f"{_VISION}.transforms": "*", f"{_VISION}.pictures": "*"}

NN_MODULES: dict[str, dict[str, str]] = {
    "paddle.nn": _LAYERS
    | _CLIPS
    | {"refluid.api.fluid.layers": "BeamSearchDecoder dynamic_decode"},
    "paddle.nn.clip": _CLIPS,
    "paddle.nn.layer": _LAYERS,
    **{f"paddle.nn.layer.{name}": _LAYERS | _PRIVATE for name in _LAYER_FILES.split()},
    "paddle.nn.loss": _LAYERS,
    "paddle.nn.functional": _FUNCTIONS,
    **{f"paddle.nn.functional.{name}": _FUNCTIONS for name in _FUNCTION_FILES.split()},
    "paddle.nn.initializer": _INITIALIZERS,
    "paddle.nn.utils": _UTILS,
    "paddle.nn.utils.spectral_norm_hook": _UTILS,
    "paddle.nn.utils.weight_norm_hook": _UTILS,
    "paddle.vision": _MODELS | _TRANSFORMS,
    "paddle.vision.models": _MODELS,
    "paddle.vision.models.resnet": _MODELS,
    "paddle.vision.transforms": _TRANSFORMS,
    "paddle.vision.transforms.functional": {f"{_VISION}.pictures": "*"},
    "paddle.vision.transforms.transforms": _TRANSFORMS,
}
