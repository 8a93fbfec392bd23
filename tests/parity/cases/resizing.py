from parity import reasons
from parity.case import Case, given, normal, uniform

IMAGE, VOLUME = normal(2, 2, 4, 3).batched(), normal(1, 2, 2, 3, 2)
ALIGNMENTS = {
    "corners": {},
    "edges": {"align_corners": False, "align_mode": 0},
    "first_pixels": {"align_corners": False},
}
SIZE = given([5, 4], "int32")

CASES = {
    "resize_bilinear-scale": Case("resize_bilinear", input=IMAGE, scale=1.7),
    "resize_bilinear-one_row": Case(
        "resize_bilinear", input=IMAGE, out_shape=[1, 5], **ALIGNMENTS["edges"]
    ),
    "resize_bilinear-nhwc": Case(
        "resize_bilinear", input=IMAGE, scale=2, align_corners=False, data_format="NHWC"
    ),
    "resize_bilinear-tensor": Case("resize_bilinear", input=IMAGE, out_shape=SIZE),
    "resize_bilinear-tensor_item": Case(
        "resize_bilinear", input=IMAGE, out_shape=[given([5], "int32"), 2]
    ).but(names=reasons.OTHER_STEPS),
    "resize_bilinear-tensor_scale": Case(
        "resize_bilinear", input=IMAGE, scale=given([1.5]).but(grad=False)
    ),
    "resize_nearest": Case("resize_nearest", input=IMAGE, scale=2.0),
    "resize_nearest-actual_shape": Case(
        "resize_nearest", input=IMAGE, out_shape=[5, 4], actual_shape=SIZE
    ),
    "resize_nearest-unknown_sides": Case(
        "resize_nearest", input=IMAGE.but(declared=(-1, 2, -1, -1)), scale=2.0
    ),
    "image_resize_short": Case("image_resize_short", input=IMAGE, out_short_len=5),
    "image_resize": Case("image_resize", input=IMAGE, out_shape=[4, 3], resample="NEAREST"),
    "affine_grid": Case("affine_grid", theta=normal(2, 2, 3), out_shape=[2, 1, 3, 4]).but(
        shapes=reasons.KNOWN_OTHERWISE
    ),
    "affine_grid-tensor": Case(
        "affine_grid", theta=normal(2, 2, 3), out_shape=given([2, 1, 2, 3], "int32")
    ),
    "grid_sampler": Case("grid_sampler", x=IMAGE, grid=uniform(2, 4, 3, 2, low=-1.3, high=1.3)),
}
for alignment, options in ALIGNMENTS.items():
    CASES[f"resize_trilinear-{alignment}"] = Case(
        "resize_trilinear", input=VOLUME, out_shape=[3, 2, 5], **options
    )
    for method in ("BILINEAR", "NEAREST", "BICUBIC"):
        CASES[f"interpolate-{method.lower()}_{alignment}"] = Case(
            "interpolate", input=IMAGE, out_shape=[3, 7], resample=method, **options
        )
