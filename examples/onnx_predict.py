"""Predict with onnxruntime and numpy alone.

First: np-lightning export --ckpt_path isanp-gp --format onnx --out onnx
"""

import numpy as np
import onnxruntime

condition = onnxruntime.InferenceSession("onnx/condition.onnx")
query = onnxruntime.InferenceSession("onnx/query.onnx")

xc = np.linspace(-2, 2, 20, dtype=np.float32).reshape(1, -1, 1)  # [tasks, points, inputs]
names = [output.name for output in condition.get_outputs()]
state = dict(zip(names, condition.run(None, {"xc": xc, "yc": 0.5 * np.sin(2 * xc)}), strict=True))

for x in (-1.0, 0.25, 1.5):  # each query reads only the state, whatever the context's size was
    xt = np.full((1, 1, 1), x, dtype=np.float32)
    mean, std = query.run(["mean", "std"], {"xt": xt, **state})
    print(f"x = {x:5.2f}: {mean.item():6.3f} ± {std.item():.3f}, and the truth is {0.5 * np.sin(2 * x):6.3f}")
