"""The PyTorch front end: random graphs, and what other converters get wrong."""

import copy
import io
import warnings

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from random_graphs import RandomGraph, batch_norm
from torch import nn
from torch.nn import functional as F
from torch.nn.utils import prune
from torch.utils.data import DataLoader, TensorDataset

import srm
from srm_converters import convert, report, verify

seeds = st.integers(0, 2**32 - 1)
shapes = st.sampled_from([(2, 5, 6), (3, 9)])
either_construction = st.sampled_from(["compact", "sfk"])


class Lambda(nn.Module):
    def __init__(self, function, *layers):
        super().__init__()
        self.function, self.layers = function, nn.ModuleList(layers)

    def forward(self, *inputs):
        return self.function(*inputs, *self.layers)


def assert_converts(source, shape, constructions=("compact", "sfk"), x=None):
    x = np.random.default_rng(0).uniform(-1, 1, (6, *shape)) if x is None else x
    expected = copy.deepcopy(source).double().eval()(torch.tensor(x)).detach().numpy()
    for construction in constructions:
        model = convert(source, shape, (-1, 1), construction=construction)
        y = model(x)
        assert y.shape == expected.shape
        np.testing.assert_allclose(y, expected, rtol=0, atol=1e-9 * np.abs(expected).max())
    return model


@given(seeds, shapes, st.integers(1, 10), either_construction)
def test_random_graphs(seed, shape, length, construction):
    assert_converts(RandomGraph(np.random.default_rng(seed), shape, length), shape, [construction])


@settings(max_examples=settings().max_examples // 2)
@given(seeds, shapes, st.sampled_from([9, 10, 11, 13, 18]), either_construction)
def test_random_graphs_through_onnx(seed, shape, opset, construction):
    rng = np.random.default_rng(seed)
    source, file = RandomGraph(rng, shape, 6).eval(), io.BytesIO()
    try:
        with warnings.catch_warnings(action="ignore"):
            torch.onnx.export(
                source, torch.zeros(1, *shape), file, opset_version=opset, dynamo=False
            )
        onnxruntime.InferenceSession(file.getvalue())
    except Exception:
        assume(False)  # not every operation exports to every opset
    exported = onnx.load_from_string(file.getvalue())
    model = convert(exported, input_range=(-1, 1), construction=construction)
    assert verify(model, exported, rng.uniform(-1, 1, (4, *shape))).max_error < 1e-5


@pytest.mark.parametrize(
    "relu",
    [
        F.relu,
        torch.relu_,
        lambda x: x.relu(),
        lambda x: F.relu(x, inplace=True),
        lambda x: x.clamp(min=0),
        lambda x: x.clamp_min(0),
        lambda x: torch.max(x, torch.zeros_like(x)),
        lambda x: torch.where(x > 0, x, 0.0),
        lambda x: x * (x >= 0).to(x.dtype),
        lambda x: x.masked_fill(x < 0, 0),
        lambda x: F.threshold(x, 0, 0),
        lambda x: (x + x.abs()) / 2,
    ],
)
def test_every_spelling_of_relu_spikes(relu):
    source = Lambda(lambda x, a, b: b(relu(a(x))), nn.Linear(5, 7), nn.Linear(7, 2))
    assert "relu1" in assert_converts(source, (5,)).network.populations


def test_a_shared_relu_module_is_a_node_per_call():
    relu = nn.ReLU()
    source = nn.Sequential(nn.Linear(4, 6), relu, nn.Linear(6, 5), relu, nn.Linear(5, 2))
    assert {"relu1", "relu2"} <= set(assert_converts(source, (4,)).windows)


@pytest.mark.parametrize("order", [1, -1])
def test_max_pool_with_ties_padding_and_overlap(order):
    source = nn.Sequential(nn.Conv2d(1, 2, 1), *[nn.MaxPool2d(3, 2, 1), nn.ReLU()][::order])
    assert_converts(source, (1, 7, 7), x=np.random.default_rng(0).integers(-1, 2, (9, 1, 7, 7)) / 1)


def test_batch_norm_anywhere():
    def norm():
        return batch_norm(None, torch.zeros(1, 3, 1, 1))

    layers = [norm(), nn.Conv2d(3, 3, 3, padding=1), norm(), nn.Conv2d(3, 3, 3, padding=2)]
    layers += [nn.ReLU(), norm(), nn.MaxPool2d(2), nn.Conv2d(3, 2, 3, padding=1)]
    assert_converts(nn.Sequential(*layers), (3, 6, 6))


def test_residuals_and_branches_keep_their_convolutions():
    def forward(x, a, b, c):
        h = a(x).relu()
        h = h + b(h)
        h += x
        return c(torch.cat([h.relu(), x], dim=1))

    convolutions = [nn.Conv2d(n, 4, 3, padding=1) for n in (4, 4, 8)]
    network = assert_converts(Lambda(forward, *convolutions), (4, 12, 12)).network
    assert sum(isinstance(p.weights, srm.Convolution) for p in network.projections) == 4


@pytest.mark.parametrize(
    ("layer", "shape"),
    [
        (nn.Conv2d(4, 8, 3, groups=4), (4, 5, 6)),
        (nn.Conv2d(4, 38, (1, 3), (2, 1), (0, 2), (1, 2), groups=2), (4, 5, 6)),
        (nn.Conv2d(2, 3, (2, 4), padding="same"), (2, 5, 6)),
        (nn.Conv1d(2, 3, 4, 3, 2, padding_mode="reflect"), (2, 11)),
        (nn.Conv3d(2, 3, 2), (2, 3, 4, 3)),
        (nn.ConvTranspose2d(4, 2, (3, 2), 2, (3, 0), 1, groups=2), (4, 5, 3)),
        (nn.Upsample(scale_factor=1.5, mode="bilinear"), (2, 4, 5)),
        (nn.Upsample(scale_factor=2), (2, 4, 5)),
        (nn.Linear(4, 3), (2, 5, 4)),
    ],
)
@pytest.mark.filterwarnings("ignore:Using padding")
def test_kinds_of_convolution(layer, shape):
    assert_converts(nn.Sequential(layer, nn.ReLU()), shape)


def test_computed_sizes_and_channels_last():
    def forward(x, convolution, linear):
        x = convolution(x.permute(0, 3, 1, 2).contiguous(memory_format=torch.channels_last))
        return linear(x.relu().reshape(x.shape[0], x.shape[1] * x[0, 0].numel()))

    source = Lambda(forward, nn.Conv2d(3, 2, 3), nn.Linear(24, 3))
    assert_converts(source.to(memory_format=torch.channels_last), (5, 6, 3))


def test_writing_into_a_view():
    def forward(x, linear):
        x = linear(x)
        x[:, :2].relu_()
        x[:, 3] = x[:, 0] * 2
        return x

    assert_converts(Lambda(forward, nn.Linear(3, 4)), (3,))


def test_beyond_the_calibration_is_exact_or_refused():
    source = nn.Sequential(nn.Linear(4, 9), nn.ReLU(), nn.Linear(9, 2))
    x = torch.rand(20, 4)
    model = convert(source, calibration=DataLoader(TensorDataset(x, torch.zeros(20)), 8))
    assert verify(model, source, x * 10 - 5).max_error < 1e-9
    x[[3, 11]] *= 1e4
    with pytest.raises(srm.WindowError, match="samples 3, 11") as caught:
        model(x)
    assert caught.value.samples == (3, 11)


def test_training_mode_is_ignored_and_the_source_untouched():
    source = nn.Sequential(nn.Linear(4, 5), nn.BatchNorm1d(5), nn.Dropout(), nn.ReLU())
    source(torch.randn(9, 4) + 3)
    before = copy.deepcopy(source.state_dict())
    assert_converts(source, (4,))
    assert source.training
    assert source[0].weight.requires_grad
    torch.testing.assert_close(source.state_dict(), before, rtol=0, atol=0)


def test_one_error_lists_every_unsupported_node():
    source = nn.Sequential(
        *(nn.Linear(4, 4), nn.GELU(), nn.LayerNorm(4), nn.Sigmoid(), nn.Linear(4, 4)),
        *(Lambda(lambda x: x * x), nn.Threshold(1, 0), nn.ReLU()),
    )
    with pytest.raises(srm.SRMError, match="cannot convert 5 operation") as caught:
        convert(source, input_range=(0, 1))
    for label in ("'1' (GELU)", "'2' (LayerNorm)", "'3' (Sigmoid)", "'5' (Lambda)", "(Threshold)"):
        assert label in str(caught.value)


@pytest.mark.parametrize(
    ("forward", "message"),
    [
        (lambda x: x if x.sum() > 0 else -x, "branch on the data"),
        (lambda x: x - x.mean(dim=0), "mix the samples"),
        (lambda x: x + torch.rand(3), "be random"),
        (lambda x: x.long(), "rounds"),
        (lambda x: x.max(dim=1).indices, "only its first output"),
        (lambda x: x > 0, "jumps"),
    ],
)
def test_what_tracing_cannot_see_is_refused(forward, message):
    with pytest.raises(srm.SRMError, match=message):
        convert(Lambda(forward), (3,), (0, 1))


def test_several_inputs_outputs_and_heads():
    def forward(image, state, convolution, linear):
        maps = convolution(image)
        z = linear(torch.cat([maps.relu().flatten(1), state], 1))
        return (
            z.softmax(1),
            F.log_softmax(maps, 1).permute(0, 2, 3, 1),
            z.tanh(),
            z.sigmoid(),
            state,
        )

    source = Lambda(forward, nn.Conv2d(1, 3, 3), nn.Linear(14, 4)).double()
    x = [torch.rand(5, 1, 4, 4).double(), torch.randn(5, 2).double()]
    model = convert(source, [(1, 4, 4), (2,)], [(0, 1), (-9, 9)])
    for y, expected in zip(model(x), source(*x), strict=True):
        np.testing.assert_allclose(y, expected.detach(), atol=1e-11)
    assert "applies log_softmax" in str(report(model))


@pytest.mark.parametrize("wrap", ["pruned", "traced", "exported", "casting"])
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_modules_as_people_keep_them(wrap):
    plain, x = nn.Sequential(nn.Linear(4, 6), nn.ReLU(), nn.Linear(6, 2)), torch.rand(5, 4)
    source = {
        "pruned": lambda: prune.l1_unstructured(plain[0], "weight", 0.5) and plain,
        "traced": lambda: torch.jit.trace(plain, x),
        "exported": lambda: torch.export.export(plain, (x[:1],)),
        "casting": lambda: Lambda(lambda x, inner: inner(x.float()), plain),
    }[wrap]()
    np.testing.assert_allclose(convert(source, (4,), (0, 1))(x), plain(x).detach(), atol=1e-6)


@pytest.mark.parametrize(
    "forward",
    [
        lambda x, a, b: b(a(x).clamp(0, 1e9)),
        lambda x, a, b: b(a(x).clamp(-1e12, 1e12)),
        lambda x, a, b: b(a(x).clamp(0.2, 1e30)),
        lambda x, a, b: b(a(x).relu().cumsum(1)),
        lambda x, a, b: F.max_pool1d(F.pad(a(x), (1, 1), value=-1e30), 2),
        lambda x, a, b: a(x).T.index_put((torch.tensor([0]),), x.T[:1]).T,
    ],
)
def test_far_bounds_sums_and_assignments(forward):
    assert_converts(Lambda(forward, nn.Linear(4, 4), nn.Linear(4, 2)), (4,))


@pytest.mark.parametrize("pick", [np.s_[:, :2], np.s_[:, 1], np.s_[:, [0, 0, 1]]])
def test_part_of_a_softmax_is_refused(pick):
    source = Lambda(lambda x, a: a(x).softmax(1)[pick], nn.Linear(4, 3))
    with pytest.raises(srm.InputError, match="whole softmax"):
        convert(source, (4,), (0, 1))


@pytest.mark.parametrize("bound", [1e12, 3e38])
def test_a_range_that_leaves_no_digits_is_refused(bound):
    source = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 2))
    with pytest.raises(srm.InputError, match="narrower"):
        convert(source, input_range=(-bound, bound))
    x = torch.randn(20, 4)
    assert verify(convert(source, None, (-bound, bound), x), source, x).max_error < 1e-9


@pytest.mark.parametrize("shape", [None, (2, 3, 3)])
@pytest.mark.parametrize(
    "pack",
    [
        lambda x, y: (x, y),
        lambda x, y: list(x),
        lambda x, y: x.tolist(),
        lambda x, y: list(x.split(4)),
        lambda x, y: TensorDataset(x, y),
        lambda x, y: list(zip(x, y.tolist(), strict=True)),
        lambda x, y: DataLoader(TensorDataset(x, y, y), 4),
        lambda x, y: list(DataLoader(TensorDataset(x, y), 3)),
        lambda x, y: [{"label": y, "image": x}],
    ],
)
def test_calibration_as_people_hold_it(pack, shape):
    x = torch.rand(6, 2, 3, 3)
    x[-1] *= 1000
    source = nn.Sequential(nn.Conv2d(2, 2, 2), nn.ReLU())
    model = convert(source, shape, calibration=pack(x, torch.arange(6)))
    assert verify(model, source, x).passed


def test_calibration_is_not_dropped_or_reshaped():
    source, x = nn.Conv2d(2, 2, 2), torch.rand(6, 2, 3, 3)
    assert verify(convert(source, (2, 3, 3), calibration=[x, x * 1000]), source, x * 1000).passed
    with pytest.raises(srm.InputError, match="must have shape"):
        convert(source, (2, 3, 3), calibration=x.permute(0, 2, 3, 1))
    with pytest.raises(srm.InputError, match="the inputs are"):
        convert(source, (2, 3, 3), {"inptu": (0, 1)}, x)


def test_ranges_and_calibration_are_not_guessed():
    per_channel = np.array([1, 2, 3])
    model = convert(nn.ReLU(), (3, 2, 3), (0, per_channel[:, None, None]))
    assert model.encoders[0].high.tolist() == per_channel.repeat(6).tolist()
    pair, x = nn.Bilinear(2, 2, 1), torch.rand(4, 2)
    for call, cause in [
        (lambda: convert(nn.ReLU(), (3, 2, 3), (0, per_channel)), "first and the last axis"),
        (lambda: convert(nn.ReLU(), (2, 3), (0, np.ones((3, 2)))), "does not fit"),
        (lambda: convert(nn.ReLU(), (2,), {"input": {0: 5, 1: 6}}), "input_range"),
        (lambda: convert(pair, calibration={"input2": x, "other": x}), "calibration names"),
        (lambda: verify(model, nn.ReLU(), torch.rand(1, 3, 2, 3), tolerance=-1), "tolerance"),
    ]:
        with pytest.raises(srm.InputError, match=cause):
            call()
