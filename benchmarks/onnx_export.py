"""Exports every model to ONNX, which checks it, and times `isanp-gp` beside torch: python -m benchmarks.onnx_export"""

import tempfile
import time
from pathlib import Path
from statistics import median

import onnxruntime
import torch

import np_lightning
from np_lightning import models
from np_lightning.errors import UsageError, collecting_warnings
from np_lightning.integrations.onnx import export_onnx
from np_lightning.storage.checkpoint_format import init_parameters

SHIPPED = {models.ISANP: "isanp-gp", models.LocalISANP: "gp-1d", models.StreamISANP: "gp-1d-stream"}
#: Context points, targets and repeats.
QUERIES = [(100, 1, 300), (100_000, 1, 300), (100, 100, 50), (100, 1000, 20)]


def export_all(folder):
    """Models without shipped weights are untrained, with two inputs, three outputs and at most two layers."""
    for cls in models.MODELS:
        layers = {"num_layers": 2} if "num_layers" in init_parameters(cls) else {}
        model = np_lightning.load(SHIPPED[cls]) if cls in SHIPPED else cls(dim_x=2, dim_y=3, **layers)
        started = time.process_time()
        try:
            written = ", ".join(path.name for path in export_onnx(model, folder / cls.__name__))
            print(f"{cls.__name__}: {written} in {time.process_time() - started:.0f} s", flush=True)
        except UsageError as error:
            print(error, flush=True)


def milliseconds(job, repeats):
    """The median of the thread's CPU time, which other processes do not add to."""
    times = []
    for _ in range(repeats):
        started = time.thread_time()
        job()
        times.append(time.thread_time() - started)
    return 1e3 * median(times)


def race(model, condition, query, points, targets, repeats):
    xc, xt = (4 * torch.rand(1, count, 1) - 2 for count in (points, targets))
    yc = 0.5 * (2 * xc).sin()
    state = condition.run(None, {"xc": xc.numpy(), "yc": yc.numpy()})
    given = {"xt": xt.numpy()} | {each.name: part for each, part in zip(condition.get_outputs(), state, strict=True)}
    predict = model.condition(xc, yc)
    ours, theirs = (
        milliseconds(lambda: predict(xt).mean, repeats),
        milliseconds(lambda: query.run(None, given), repeats),
    )
    gap = abs(query.run(None, given)[0] - predict(xt).mean.numpy()).max()
    print(f"| {points:,} | {targets:,} | {theirs:.2f} | {ours:.2f} | {ours / theirs:.1f} | {gap:.0e} |")


if __name__ == "__main__":
    torch.set_num_threads(1)
    torch.manual_seed(0)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    with tempfile.TemporaryDirectory() as name, torch.no_grad(), collecting_warnings():
        export_all(Path(name))
        sessions = [
            onnxruntime.InferenceSession(f"{name}/ISANP/{each}.onnx", options) for each in ("condition", "query")
        ]
        print("| Context points | Targets | onnxruntime, ms | torch, ms | Speed-up | Largest gap in the mean |")
        for sizes in QUERIES:
            race(np_lightning.load("isanp-gp"), *sessions, *sizes)
