"""The energy of the programs that `quantize` finds, against a plain rate code that is as accurate.

It counts operations, so its figures do not depend on the machine. All but the demo's network need
the public models and samples in SRM_CORPUS. Name models as arguments to run only those.

The two MLPerf models have only 100 CIFAR images, so their rows are rough. mlperf_vww puts almost
all of them in one class, so even a constant answer agrees with it, and its baseline says little.
"""

import os
import sys
from pathlib import Path
from typing import NamedTuple

from harness import ARGUMENTS, QUICK, Row, Scoreboard, judged

# isort: split
import numpy as np
from plain_rate import plain_rate_code

import srm
import srm_hardware as hw
from srm_cli import demo
from srm_converters import convert

sys.path.append(f"{sys.path[0]}/../tests/helpers")
import corpus

ALLOWED_LOSS = 0.3  # points of accuracy
TARGETS = {None: 1.0, "graded": 0.5}  # by code: shares of the plain rate code's energy
MOST_PLAIN_STEPS = 512
MNIST_MODELS = "mnist_zoo_cntk", "mnist_keras_maxpool", "mnist_20x40"
CHUNK = 2000


class Task(NamedTuple):
    model: srm.Model
    calibration: np.ndarray
    x: np.ndarray
    labels: np.ndarray
    has_targets: bool = True

    def accuracy(self, outputs):
        return 100 * (outputs.reshape(len(self.x), -1).argmax(axis=1) == self.labels).mean()


def plain_baseline(task, least_accuracy):
    """Return the plain rate code's fewest steps that are accurate enough, with its figures."""
    chunks = np.array_split(task.x, -(-len(task.x) // CHUNK))
    codes = [plain_rate_code(task.model, task.calibration, own) for own in chunks]
    for steps, runs in enumerate(zip(*codes, strict=True), start=1):
        accuracy = task.accuracy(np.concatenate([outputs for outputs, _ in runs]))
        if accuracy >= least_accuracy or steps == MOST_PLAIN_STEPS:
            break
    return steps, accuracy, np.mean([energy for _, energy in runs])


def compare(board, name, task):
    exact = task.accuracy(task.model(task.x))
    least = exact - ALLOWED_LOSS - 1e-9
    steps, plain_accuracy, plain = plain_baseline(task, least if task.has_targets else exact - 2)
    peer = f"plain rate, {steps} steps, {plain_accuracy:.2f}%"
    for code, target in TARGETS.items():
        work = f"{name}, {code or 'default'}"
        try:
            program = hw.quantize(task.model, task.calibration, code=code, decision="argmax")
        except hw.FidelityError as refusal:
            board.note(work, "refused", peer=peer, notes=str(refusal).split(". ")[1])
            continue
        report = hw.report(program, task.model, task.x, compare=False)
        energy, accuracy = sum(report.energy.values()), task.accuracy(program(task.x))
        goals = [
            judged(f"≤ {target}", energy <= target * plain),
            judged(f"≥ {least:.2f}%", accuracy >= least),
        ]
        row = Row(
            work=work,
            ours=f"{energy * 1e6:.3g} µJ",
            peer=peer,
            theirs=f"{plain * 1e6:.3g} µJ",
            ratio=f"{energy / plain:.2g}x the energy",
            notes=f"{program.code}, {report.steps} steps, {accuracy:.2f}% against {exact:.2f}%",
            target="; ".join(goals) if task.has_targets else "",
        )
        board.rows.append(row)


def image_task(path, images, top):
    """Calibrate on half of the images and their mirror images. The model labels the others."""
    model = convert(path, input_range=(0, top))
    calibration, x = np.split(top * images, 2)
    calibration = np.concatenate([calibration, calibration[..., ::-1]])
    return Task(model, calibration, x, model(x).argmax(axis=1), has_targets=False)


def tasks():
    """Yield each name, with a function that makes its task."""
    train_x, train_y, *test_set = demo.digits()
    folder = Path(os.environ["SRM_CORPUS"]) if "SRM_CORPUS" in os.environ else None
    test_set = corpus.mnist(folder) if folder else test_set

    def digit_task(source):
        return Task(convert(source, input_range=(0, 1)), train_x[:1000], *test_set)

    yield "demo", lambda: digit_task(demo.train_relu_network(train_x, train_y))
    if QUICK or not folder:
        return
    models = folder / "models"
    for name in MNIST_MODELS:
        yield name, lambda name=name: digit_task(models / f"{name}.onnx")
    images = corpus.cifar(folder)[0]
    yield "mlperf_resnet8", lambda: image_task(models / "mlperf_resnet8.onnx", images, 255)
    enlarged = images.repeat(3, axis=2).repeat(3, axis=3)
    yield "mlperf_vww", lambda: image_task(models / "mlperf_vww.onnx", enlarged, 1)


def main():
    with Scoreboard("Energy per sample on Loihi, estimated, with decision='argmax'") as board:
        for name, make in tasks():
            if not ARGUMENTS or name in ARGUMENTS:
                compare(board, name, make())


if __name__ == "__main__":
    main()
