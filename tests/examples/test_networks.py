"""What a few steps of training cannot show: that the examples' networks compute the right thing."""

import itertools

import numpy as np
import paddle
import pytest
import torch
from paddle import fluid

from examples.encoder import pretrained
from examples.metric_learning.nets import WIDTH, ArcMarginLoss, TripletLoss
from examples.vocoder import data
from examples.vocoder.nets import WaveFlow

LABELS = np.array([0, 0, 0, 1, 1, 2])


@pytest.fixture
def imperative():
    with fluid.dygraph.guard():
        paddle.seed(1)
        yield


@pytest.fixture
def vectors():
    drawn = np.random.default_rng(0).standard_normal((len(LABELS), WIDTH), "float32")
    return drawn / np.linalg.norm(drawn, axis=1, keepdims=True)


def test_encoder_matches_transformers_on_a_checkpoint_in_a_folder(tmp_path):
    from transformers import BertConfig, BertForPreTraining, BertTokenizer

    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "the", "food", "was", "good"]
    (tmp_path / "vocab.txt").write_text("\n".join(words))
    BertTokenizer.from_pretrained(tmp_path).save_pretrained(tmp_path)
    torch.manual_seed(0)
    sizes = {"hidden_size": 8, "intermediate_size": 12, "num_attention_heads": 2}
    config = BertConfig(vocab_size=len(words), num_hidden_layers=2, initializer_range=0.5, **sizes)
    BertForPreTraining(config).save_pretrained(tmp_path)
    assert (
        pretrained.difference_from_transformers(str(tmp_path), ["The food was good", "food"]) < 1e-4
    )


def test_triplet_loss_is_the_mean_over_violating_triplets(imperative, vectors):
    distances = np.square(vectors[:, None] - vectors).sum(axis=2)
    excesses = np.array(
        [
            distances[a, p] - distances[a, n] + 0.5
            for a, p, n in itertools.permutations(range(len(LABELS)), 3)
            if LABELS[a] == LABELS[p] != LABELS[n]
        ]
    )
    loss = TripletLoss(0.5)(paddle.to_tensor(vectors), paddle.to_tensor(LABELS))
    assert loss.item() == pytest.approx(excesses[excesses > 0].mean(), rel=1e-5)


def test_arcmargin_widens_only_the_right_angle(imperative, vectors):
    criterion = ArcMarginLoss(3, margin=0.3, scale=16)
    centres, right = criterion.centres.numpy(), np.eye(3, dtype=bool)[LABELS]
    logits = 16 * np.cos(
        np.arccos(vectors @ centres / np.linalg.norm(centres, axis=0)) + 0.3 * right
    )
    expected = np.mean(np.log(np.exp(logits).sum(axis=1)) - logits[right])
    loss = criterion(paddle.to_tensor(vectors), paddle.to_tensor(LABELS))
    assert loss.item() == pytest.approx(expected, rel=1e-5)


def test_waveflow_inverts_and_its_likelihood_has_the_true_jacobian(imperative):
    net, rng = WaveFlow(), np.random.default_rng(0)
    for flow in net.flows:
        flow.end.weight.set_value(rng.normal(0, 0.05, flow.end.weight.shape).astype("float32"))
    # One copy of the wave for each row of the Jacobian.
    waves = np.tile(rng.normal(0, 0.3, data.HOP).astype("float32"), (data.HOP, 1))
    wave, mel = paddle.to_tensor(waves, stop_gradient=False), paddle.ones([data.HOP, data.BANDS, 1])
    noise, likelihood = net.to_noise(wave, mel)
    (jacobian,) = paddle.grad((noise * paddle.eye(data.HOP)).sum(), wave)
    gaussian = -np.mean(noise.numpy() ** 2 + np.log(2 * np.pi)) / 2
    expected = gaussian + np.linalg.slogdet(jacobian.numpy())[1] / data.HOP
    assert likelihood.item() == pytest.approx(expected, abs=1e-4)
    np.testing.assert_allclose(net(noise.detach(), mel).numpy(), waves, atol=1e-4)


@pytest.mark.parametrize(("dtype", "scale", "zero"), [("int16", 2**15, 0), ("uint8", 128, 128)])
def test_stereo_recordings_of_another_rate_are_converted(tmp_path, dtype, scale, zero):
    def tone(rate):
        return 0.5 * np.sin(2 * np.pi * 200 * np.arange(rate) / rate)

    stereo = np.stack([tone(44100)] * 2, axis=1) * scale + zero
    data.wavfile.write(tmp_path / "a.wav", 44100, stereo.round().astype(dtype))
    (tmp_path / "list.tsv").write_text("path\na.wav\n")
    (clip,) = data.read(tmp_path / "list.tsv", "utf-8")
    np.testing.assert_allclose(clip.wave[0, 50:-50], tone(data.RATE)[50:-50], atol=0.01)


@pytest.mark.parametrize("kept", [0, 20, 40, 44])
def test_a_recording_that_was_cut_short_is_named(tmp_path, kept):
    data.write_wave(tmp_path / "a.wav", np.zeros(data.RATE))
    (tmp_path / "a.wav").write_bytes((tmp_path / "a.wav").read_bytes()[:kept])
    (tmp_path / "list.tsv").write_text("path\na.wav\n")
    with pytest.raises(SystemExit, match=r"list\.tsv:2: .*a\.wav"):
        data.read(tmp_path / "list.tsv", "utf-8")
