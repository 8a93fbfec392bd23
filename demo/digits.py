"""Trains a small convolutional net on scikit-learn's handwritten digits, saves it, and predicts.

This is plain Fluid: it runs on refluid, and on Paddle 1.8.5.
"""

import sys
import tempfile

import numpy as np
import paddle.fluid as fluid
from sklearn.datasets import load_digits
from tqdm import trange

EPOCHS, BATCH_SIZE, GOAL = 15, 32, 0.97

rng = np.random.RandomState(0)
digits = load_digits()
images = (digits.images[:, None] / 16).astype("float32")
labels = digits.target[:, None].astype("int64")
held_out, training = np.split(rng.permutation(len(images)), [len(images) // 5])

fluid.default_startup_program().random_seed = 1
image = fluid.data("image", [None, 1, 8, 8], "float32")
label = fluid.data("label", [None, 1], "int64")
features = image
for filters in (16, 32):
    features = fluid.layers.conv2d(features, filters, 3, padding=1, bias_attr=False)
    features = fluid.layers.batch_norm(features, act="relu")
    features = fluid.layers.pool2d(features, 2, "max", 2)
probabilities = fluid.layers.fc(features, 10, act="softmax")
loss = fluid.layers.mean(fluid.layers.cross_entropy(probabilities, label))
fluid.optimizer.Adam(3e-3).minimize(loss)

exe = fluid.Executor(fluid.CPUPlace())
exe.run(fluid.default_startup_program())
with trange(EPOCHS, desc="training", unit="epoch") as progress:
    for _ in progress:
        for batch in np.array_split(rng.permutation(training), len(training) // BATCH_SIZE):
            feed = {"image": images[batch], "label": labels[batch]}
            (last_loss,) = exe.run(feed=feed, fetch_list=[loss])
        progress.set_postfix(loss=last_loss[0])

with tempfile.TemporaryDirectory() as folder:
    fluid.io.save_inference_model(folder, ["image"], [probabilities], exe)
    with fluid.scope_guard(fluid.Scope()):
        model, (input_name,), outputs = fluid.io.load_inference_model(folder, exe)
        (scores,) = exe.run(model, feed={input_name: images[held_out]}, fetch_list=outputs)

answers, truth = scores.argmax(axis=1), labels[held_out, 0]
for answer, confidence, digit in list(zip(answers, scores.max(axis=1), truth))[:5]:
    print(f"a {digit} is read as {answer} ({confidence:.1%} sure)")
accuracy = (answers == truth).mean()
print(f"accuracy on {len(held_out)} held-out digits: {accuracy:.1%}")
if accuracy < GOAL:
    sys.exit(f"that is below {GOAL:.0%}")
