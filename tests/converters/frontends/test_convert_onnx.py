"""The ONNX front end, against the examples in ONNX's own specification."""

import re
import subprocess
import sys
import warnings

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx.backend.test.case.node import collect_testcases

import srm
from srm_converters import convert, verify
from srm_converters.frontends.onnx.operations import OPERATIONS

# What does not convert, then where ONNX Runtime itself departs from the examples.
LEFT_OUT = "training|tf_crop|cast|scatter.*_(duplicate|reduction|add|multiply|max|min)" + (
    r"|pool_1d_dilations_same|large_.*is_1_ceil_mode_is_True|downsample_scales_\w+_align_corners"
)


def parse(graph, opset=13):
    return onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": {opset}]> net {graph}')


def specification_examples():
    """Single-operator examples on a float tensor, with their other inputs made constant."""
    with warnings.catch_warnings(action="ignore"):
        cases = collect_testcases(None)
    for case in cases:
        graph, (inputs, outputs) = case.model.graph, case.data_sets[0]
        plain = inputs and all(
            isinstance(x, np.ndarray) and x.dtype == np.float32 and x.size and np.isfinite(x).all()
            for x in (inputs[0], *outputs)
        )
        refused = re.search(LEFT_OUT, case.name) or case.model.opset_import[0].version > 28
        if plain and not refused and len(graph.node) == 1 and graph.node[0].op_type in OPERATIONS:
            for value, array in zip(graph.input[1:], inputs[1:], strict=True):
                graph.initializer.append(numpy_helper.from_array(np.asarray(array), value.name))
            yield case.name, case.model, inputs[0], outputs


def test_the_specifications_examples():
    wrong, count = {}, 0
    for name, source, x, expected in specification_examples():
        count += 1
        try:
            outputs = convert(source, x.shape, (x.min() - 1, x.max() + 1))(x[None])
            outputs = outputs if isinstance(outputs, tuple) else [outputs]
            for y, wanted in zip(outputs, expected, strict=True):
                np.testing.assert_allclose(y.squeeze(), wanted.squeeze(), rtol=2e-4, atol=2e-5)
        except (AssertionError, srm.SRMError) as error:
            wrong[name] = str(error)[-150:]
    assert count > 250
    assert not wrong, "\n".join(map(str, wrong.items()))


def test_a_batch_size_fixed_by_the_exporter():
    source = parse("""(float[4, 2, 3] x) => (float[4, 6] y) <int64[2] shape = {4, 6}> {
        flat = Reshape(x, shape)
        y = Relu(flat) }""")
    x = np.random.default_rng(0).normal(size=(7, 2, 3))
    model = convert(source, calibration=x)
    np.testing.assert_allclose(model(x), np.maximum(x, 0).reshape(7, 6), atol=1e-12)
    assert verify(model, source, x).passed


def test_opset_7_and_a_computed_shape():
    source = parse(
        """(float[N, 1, 2, 2] x) => (float[N, 16] y) <int64[1] rest = {-1}> {
        big = Upsample<scales = [1.0, 1.0, 2.0, 2.0]>(x)
        cut = Clip<min = 0.25>(big)
        size = Shape(cut)
        batch = Slice<starts = [0], ends = [1]>(size)
        shape = Concat<axis = 0>(batch, rest)
        y = Reshape(cut, shape) }""",
        opset=7,
    )
    x = np.random.default_rng(0).random((3, 1, 2, 2))
    expected = np.maximum(x, 0.25).repeat(2, 2).repeat(2, 3).reshape(3, 16)
    np.testing.assert_allclose(convert(source, input_range=(0, 1))(x), expected, atol=1e-12)


def test_one_error_lists_every_unsupported_node():
    source = parse("""(float[N, 3] x) => (float[N, 3] y) {
        a = Erf(x)
        b = Tanh(a)
        c = Mul(b, x)
        y = vendor.Magic(c) }""")
    with pytest.raises(srm.SRMError, match=r"(?s)4 operation.*Erf 'a'.*Tanh 'b'.*Mul 'c'.*Magic"):
        convert(source, input_range=(0, 1))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"\x80\x02}q\x00.", "state_dict"),
        (b"just some text", "not an ONNX file"),
        (b"", "not a complete ONNX model"),
    ],
)
def test_other_files_are_recognised(tmp_path, content, message):
    (tmp_path / "model.onnx").write_bytes(content)
    with pytest.raises(srm.SRMError, match=message):
        convert(tmp_path / "model.onnx", input_range=(0, 1))


def test_onnx_needs_no_torch(tmp_path):
    onnx.save(parse("(float[N, 3] x) => (float[N, 3] y) { y = Abs(x) }"), tmp_path / "abs.onnx")
    program = """
import sys, srm
assert not {"torch", "matplotlib", "onnx"} & set(sys.modules)
from srm_converters import convert, verify
assert verify(convert("abs.onnx", input_range=(-1, 1)), "abs.onnx", [[-1, 0, 1]]).passed
print("torch" in sys.modules)
"""
    assert (
        subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path).strip() == b"False"
    )


def test_integer_pixels_and_nodes_out_of_order():
    source = parse("""(uint8[N, 2] x) => (float[N, 2] y) <float[2] c = {100, 20}> {
        y = Relu(z)
        z = Sub(f, c)
        f = Cast<to = 1>(x) }""")
    y = convert(source, input_range=(0, 255))(np.array([[255, 3]], np.uint8))
    np.testing.assert_allclose(y, [[155, 0]], atol=1e-9)


def test_a_wrong_shape_for_a_free_input_is_named():
    source = parse("(float[N, M] x) => (float[N, M] y) <float[2] c = {1, 2}> { y = Add(x, c) }")
    with pytest.raises(srm.InputError, match="input_shape"):
        convert(source, (3,), (0, 1))
