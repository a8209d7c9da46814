"""A convolutional network in 8-bit integers, on a CPU that has instructions for them."""

import warnings
from typing import Any

import torch

_INSTRUCTIONS = ("avx512_vnni", "avx_vnni")
"""Without either, the sums of 8-bit products saturate."""
_TOLERANCE = 0.05
"""The mean error, over the outputs' standard deviation. The bundled segmenter's is about 0.02."""


def has_instructions() -> bool:
    """Older torch cannot tell."""
    capabilities: dict[str, Any] = getattr(torch.cpu, "get_capabilities", dict)()
    return any(map(capabilities.get, _INSTRUCTIONS))


def in_8_bits(network: Any, examples: torch.Tensor) -> Any:
    """A copy of a TorchScript network, or None where that cannot be made or does not agree with it.

    The `examples` must drive each layer as far as real inputs do, since they set its range.
    """
    if not has_instructions():
        return None
    engine = torch.backends.quantized.engine
    try:
        with warnings.catch_warnings(action="ignore"):
            torch.backends.quantized.engine = "onednn"
            return _converted(network, examples)
    except Exception:  # PyTorch has deprecated this, and the floats remain however a later release fails.
        return None
    finally:
        torch.backends.quantized.engine = engine


def _converted(network: Any, examples: torch.Tensor) -> Any:
    """The first and the last convolution keep their floats: 256 levels would shift emphysema, and leave logits tied."""
    first, *_, last = (name for name, layer in network.named_modules() if layer.original_name == "Conv2d")
    quantization: Any = torch.ao.quantization
    # The first such tensor gives a warning, which no filter would catch from within the conversion.
    torch.quantize_per_tensor(torch.zeros(1), 1.0, 0, torch.quint8)
    ranges = quantization.QConfig(quantization.MinMaxObserver, quantization.default_per_channel_weight_observer)
    observed = quantization.prepare_jit(network, {"": ranges, first: None, last: None})
    true = _output(observed, examples)
    converted = quantization.convert_jit(observed, inplace=True)
    error = (_output(converted, examples) - true).abs().mean()
    return converted if error <= _TOLERANCE * true.std() else None


def _output(network: Any, inputs: torch.Tensor) -> Any:
    with torch.no_grad(), torch.jit.optimized_execution(False):
        return network(inputs)
