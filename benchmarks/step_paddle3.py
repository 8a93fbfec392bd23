"""Paddle 3's predictor, on what `step_fluid.py NET save FOLDER` left: FOLDER [--tuned]."""

import itertools
import pathlib
import sys

import timing
from paddle import inference

folder = pathlib.Path(sys.argv[1])
config = inference.Config(str(folder / "m.pdmodel"), str(folder / "m.pdiparams"))
config.disable_glog_info()
config.set_cpu_math_library_num_threads(timing.THREADS)
(config.enable_mkldnn if "--tuned" in sys.argv else config.disable_mkldnn)()
engine = inference.create_predictor(config)
inputs = {name: engine.get_input_handle(name) for name in engine.get_input_names()}
output = engine.get_output_handle(engine.get_output_names()[0])
step = timing.predict_with(inputs, engine.run, output)
timing.take_turns(step, itertools.cycle(timing.saved_batches(folder)))
