from parity.case import Case, given, integers, normal, ragged

WORDS = ragged([2, 0, 3], width=1, of=integers)

CASES = {
    "embedding": Case("embedding", input=WORDS, size=[5, 3]),
    "embedding-sparse": Case("embedding", input=integers(2, 3, 1), size=[5, 3], is_sparse=True),
    "embedding-padding": Case(
        "embedding", input=given([[4], [1], [4]], "int64"), size=[5, 3], padding_idx=-1
    ),
    "embedding_v2": Case("fluid.embedding", input=integers(2, 3).batched(), size=[5, 3]),
    "embedding_v2-lod": Case(
        "fluid.embedding", input=ragged([2, 3], width=(), of=integers), size=[5, 2], padding_idx=0
    ),
    "dropout-test": Case("dropout", x=ragged([2, 1]), dropout_prob=0.3, is_test=True).but(
        grad=False
    ),
    "dropout-upscale_test": Case(
        "dropout",
        x=normal(2, 3),
        dropout_prob=0.3,
        is_test=True,
        dropout_implementation="upscale_in_train",
    ).but(grad=False),
    "dropout-all": Case(
        "dropout", x=normal(2, 3), dropout_prob=1.0, dropout_implementation="upscale_in_train"
    ),
    "temporal_shift": Case("temporal_shift", x=normal(6, 8, 2, 2).batched(), seg_num=3),
    "temporal_shift-uneven": Case(
        "temporal_shift", x=normal(2, 10, 1, 2), seg_num=2, shift_ratio=0.35
    ),
}
