"""Paddle 2.2's int8 on oneDNN, from what `step_fluid.py NET save FOLDER` left: FOLDER."""

import itertools
import pathlib
import sys

import paddle
import timing
from paddle import fluid
from paddle.fluid.contrib.slim import quantization
from step_fluid import prediction_step

paddle.enable_static()
folder, exe = pathlib.Path(sys.argv[1]), fluid.Executor(fluid.CPUPlace())
kept = timing.saved_batches(folder)
job = quantization.PostTrainingQuantization(
    exe,
    model_dir=str(folder),
    model_filename="m.pdmodel",
    params_filename="m.pdiparams",
    data_loader=lambda: (
        {name: array for name, (array, _) in batch.items()} for batch in kept[-8:]
    ),
    algo="abs_max",
)
graph = fluid.framework.IrGraph(fluid.core.Graph(job.quantize().desc), for_test=True)
to_onednn = quantization.Quant2Int8MkldnnPass(
    set(), _scope=fluid.global_scope(), _place=exe.place, _core=fluid.core
)
program, result = to_onednn.apply(graph).to_program(), str(folder / "onednn")
fluid.io.save_inference_model(result, job._feed_list, job._fetch_list, exe, program)
timing.take_turns(prediction_step([result], tuned=True), itertools.cycle(kept))
