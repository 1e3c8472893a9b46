"""Choosing the front end for what the caller passed, without importing the other one."""

import os
import sys
import zipfile
from pathlib import Path
from typing import Any

from srm import InputError
from srm_converters.symbolic.tracing import Source

_EXPORT_ADVICE = (
    "build the module, load the weights into it, and pass the module to convert, or export it "
    "with torch.onnx.export"
)


def open_source(source: Any) -> Source:
    """Wrap a torch module, an ONNX model, or the path of an ONNX file."""
    torch = sys.modules.get("torch")
    if torch and isinstance(source, torch.export.ExportedProgram):
        source = source.module()
    if torch and isinstance(source, torch.nn.Module):
        from srm_converters.frontends.torch.source import TorchSource

        return TorchSource(source)
    if isinstance(source, dict):
        raise InputError(f"the source is a state_dict, which has no architecture; {_EXPORT_ADVICE}")

    import onnx

    from srm_converters.frontends.onnx.source import OnnxSource

    if isinstance(source, str | os.PathLike):
        source = _read_onnx(Path(source))
    if not isinstance(source, onnx.ModelProto):
        raise InputError(
            f"the source must be a torch.nn.Module or an ONNX file, not {type(source).__name__}"
        )
    return OnnxSource(source)


def _read_onnx(path: Path) -> Any:
    import onnx

    if not path.is_file():
        raise InputError(f"there is no file {path}")
    with path.open("rb") as file:
        start = file.read(64)
    if start.startswith(b"version https://git-lfs"):
        raise InputError(f"{path} is a Git LFS pointer, not the model; run `git lfs pull`")
    if start.startswith(b"\x80") or path.suffix == ".safetensors" or zipfile.is_zipfile(path):
        raise InputError(
            f"{path} is a PyTorch checkpoint or state_dict, not ONNX; {_EXPORT_ADVICE}"
        )
    try:
        return onnx.load(path, format="protobuf")
    except Exception as error:  # protobuf, validation and file errors share no narrower base
        raise InputError(f"{path} is not an ONNX file, or is damaged: {error}") from error
