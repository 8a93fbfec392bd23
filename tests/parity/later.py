"""The rows of Paddle 2 that are recorded from 2.6.2, because 2.2.2 cannot give them."""

# The function or the operator came in Paddle 2.3 to 2.5.
_NEWER = {
    "v2_functional": """
        celu celu-options channel_shuffle pixel_unshuffle fold zeropad2d pairwise_distance
    """,
    "v2_layers": """
        CELU ZeroPad2D ChannelShuffle PixelUnshuffle Fold
    """,
    "v2_math": """
        asinh atanh erfinv elementwise_fmax elementwise_fmin reduce_amax reduce_amin acosh celu
        logit lerp logcumsumexp isclose cholesky_solve repeat_interleave take_along_axis
        put_along_axis index_add
    """,
    "v2_nn": """
        quantize_linear-ties quantize_linear dequantize_linear nms index_put-mask
        index_put-added
    """,
    "v2_operators": """
        vision.ops.matrix_nms vision.ops.generate_proposals vision.ops.distribute_fpn_proposals
        vision.ops.prior_box vision.ops.box_coder
    """,
    "v2_tensor": """
        asinh atanh clone deg2rad erfinv logit rad2deg fmax fmin angle acosh lerp isclose
        amax-ties amin-ties count_nonzero-ties nansum nanmean diff moveaxis repeat_interleave
        rot90-1 rot90-2 rot90--1 index_add take_along_axis put_along_axis kthvalue outer inner
        linalg.cholesky_solve
    """,
}
# Paddle 2.2.2 refuses these arguments, or cannot build or differentiate the row in static mode.
_FAILING = {
    "v2_functional": """
        max_pool1d-mask adaptive_max_pool1d-mask max_pool2d-mask max_pool3d-mask
        adaptive_max_pool3d-mask instance_norm local_response_norm-even
    """,
    "v2_layers": """
        InstanceNorm1D InstanceNorm2D InstanceNorm3D BeamSearchDecoder
    """,
    "v2_math": """
        reduce_sum qr unique
    """,
    "v2_nn": """
        nearest_interp_v2-volume
    """,
    "v2_spectra": """
        signal.stft signal.stft-both-sides signal.stft-options
    """,
    "v2_tensor": """
        abs-complex einsum linalg.qr linalg.eig subscript-list
    """,
}
# Paddle 2.2.2 has other attributes for these, knows less of the built shape, or lacks the gradient.
_OTHERWISE = {
    "v2_functional": "adaptive_max_pool2d-mask affine_grid pad-tensor",
    "v2_math": "cumsum diag_v2 diag_v2-matrix set_value set_value-constant tile tile-tensor",
    "v2_nn": "fill_any fill_diagonal-wrapped",
    "v2_tensor": "arange cumsum rank tile",
    "v2_training": "adadelta-rate",
}

LATER = {
    f"{topic}/{name}"
    for table in (_NEWER, _FAILING, _OTHERWISE)
    for topic, names in table.items()
    for name in names.split()
}
