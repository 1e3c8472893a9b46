import numpy as np
import pytest
from corpus import CIFAR_DEVIATION, CIFAR_MEAN, CIFAR_RANGE, cifar, mnist

from srm_converters import convert, verify

MNIST = ["eran_3x50", "20x40", "softmax", "leaky_5x20", "keras_maxpool", "zoo_cntk"]
constructions = pytest.mark.parametrize("construction", ["compact", "sfk"])


@constructions
@pytest.mark.parametrize("name", MNIST)
def test_mnist_models_predict_as_their_source(corpus, name, construction):
    path = corpus / "models" / f"mnist_{name}.onnx"
    digits = mnist(corpus)[0][: 10_000 if construction == "compact" else 500]
    result = verify(convert(path, input_range=(0, 1), construction=construction), path, digits)
    print(result.max_error)
    assert result.max_error < 1e-5
    assert result.agreement == 1


@constructions
@pytest.mark.parametrize("calibrated", [False, True])
@pytest.mark.parametrize(
    "name", ["acasxu_1_1", "cifar_resnet_2b", "mlperf_resnet8", "mlperf_vww", "dqn_cartpole"]
)
def test_other_models_match_onnxruntime(corpus, name, calibrated, construction):
    rng, images = np.random.default_rng(0), cifar(corpus)[0]
    limits = np.array([4.8, np.inf, 0.419, np.inf])
    bounds, x = {
        "acasxu_1_1": ((-0.5, 0.68), rng.uniform(-0.5, 0.68, (1000, 5))),
        "cifar_resnet_2b": (CIFAR_RANGE, (images - CIFAR_MEAN) / CIFAR_DEVIATION),
        "mlperf_resnet8": ((0, 255), images[:40] * 255),
        "mlperf_vww": ((0, 1), images[:20].repeat(3, axis=2).repeat(3, axis=3)),
        "dqn_cartpole": ((-limits, limits), rng.uniform(-0.4, 0.4, (1000, 4)) * [10, 5, 1, 5]),
    }[name]
    path = corpus / "models" / f"{name}.onnx"
    model = convert(
        path,
        input_range=None if calibrated else bounds,
        calibration=x[:10] if calibrated or name == "dqn_cartpole" else None,
        construction=construction,
    )
    result = verify(model, path, x)
    print(result.max_error)
    assert result.max_error < 2e-5
    assert result.agreement == 1
