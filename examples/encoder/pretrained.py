"""BERT checkpoints, from the Hugging Face hub or from a folder."""

from typing import NamedTuple

import numpy as np
import paddle.fluid as fluid
import torch
from numpy.typing import NDArray
from safetensors.torch import load_file
from tokenizers import Tokenizer

from examples.encoder.data import to_feed
from examples.encoder.nets import Config, encoder


class Checkpoint(NamedTuple):
    config: Config
    tokenizer: Tokenizer
    weights: dict[str, NDArray[np.float32]]


def fetch(name: str) -> Checkpoint:
    # Imported on demand: it takes seconds, and the small encoder does not need it.
    from transformers import AutoConfig, AutoTokenizer
    from transformers.utils.hub import cached_file

    try:
        stored = AutoConfig.from_pretrained(name)
        if stored.model_type != "bert":
            raise SystemExit(f"{name} is a {stored.model_type} model: name one of the type bert")
        if getattr(stored, "position_embedding_type", "absolute") != "absolute":
            raise SystemExit(f"{name} has relative positions: name a model with absolute ones")
        tokenizer = AutoTokenizer.from_pretrained(name).backend_tokenizer
        tensors = load_file(str(cached_file(name, "model.safetensors")))
    except (OSError, ValueError) as error:
        raise SystemExit(f"cannot load {name}: {error}") from None
    config = Config(**{field: getattr(stored, field) for field in Config._fields})
    tokenizer.enable_padding()
    tokenizer.enable_truncation(config.max_position_embeddings)
    weights = {}
    for key, tensor in tensors.items():
        key = key.removeprefix("bert.").replace(".gamma", ".weight").replace(".beta", ".bias")
        array = tensor.float().numpy()
        # PyTorch keeps a dense layer's matrix as [out, in], and Fluid as [in, out].
        weights[key] = array if key.startswith("embeddings.") else array.T
    return Checkpoint(config, tokenizer, weights)


def load_weights(program: fluid.Program, names: list[str], checkpoint: Checkpoint) -> None:
    if missing := [name for name in names if name not in checkpoint.weights]:
        raise SystemExit(f"the checkpoint lacks {missing[0]}: it must be a whole BERT encoder")
    fluid.set_program_state(program, {name: checkpoint.weights[name] for name in names})


def difference_from_transformers(name: str, texts: list[str]) -> float:
    """The largest difference in any state, when both run the checkpoint on one padded batch."""
    from transformers import AutoModel, AutoTokenizer, logging

    logging.set_verbosity_error()  # It would list the pretraining heads, which neither side uses.
    checkpoint = fetch(name)
    main, startup, exe = fluid.Program(), fluid.Program(), fluid.Executor(fluid.CPUPlace())
    with fluid.program_guard(main, startup), fluid.unique_name.guard():
        outputs = encoder(checkpoint.config)
    with fluid.scope_guard(fluid.Scope()):
        exe.run(startup)
        load_weights(main, [parameter.name for parameter in main.all_parameters()], checkpoint)
        ours = exe.run(main.clone(for_test=True), to_feed(checkpoint.tokenizer, texts), outputs)

    tokenizer = AutoTokenizer.from_pretrained(name)
    with torch.no_grad():
        inputs = tokenizer(texts, padding=True, truncation=True, return_tensors="pt")
        theirs = AutoModel.from_pretrained(name).float()(**inputs)
    pairs = zip(ours, (theirs.last_hidden_state, theirs.pooler_output), strict=True)
    return float(np.max([np.abs(our - their.numpy()).max() for our, their in pairs]))
