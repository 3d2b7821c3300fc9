"""Runs a float and a quantised MobileNetV2 through PyTorch's own NNAPI client.

    pip install torch==2.5.1 torchvision==0.20.1
    LD_LIBRARY_PATH=build/lib python examples/nnapi/pytorch_mobilenet.py

PyTorch opens libneuralnetworks.so by name, and knows nothing of Ranvier. The weights are random, so
that nothing is downloaded. The exit status is 1 unless the results match eager PyTorch.
"""

import sys
import warnings

import torch
from torch.ao import quantization
from torch.backends._nnapi.prepare import convert_model_to_nnapi
from torchvision.models.quantization import mobilenet_v2


def images(count: int) -> torch.Tensor:
    """Smooth random pictures, channels last."""
    coarse = torch.randn(count, 3, 7, 7)
    pictures: torch.Tensor = torch.nn.functional.interpolate(coarse, size=224, mode="bilinear")
    return pictures.contiguous(memory_format=torch.channels_last)


def network() -> torch.nn.Module:
    """A MobileNetV2 with settled batch normalisations, folded into its convolutions."""
    model = mobilenet_v2(weights=None, quantize=False)
    for module in model.modules():
        if hasattr(module, "inplace"):
            module.inplace = False  # PyTorch's converter knows no in-place operators.
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = None
            torch.nn.init.uniform_(module.bias, 1, 2)
    model.train()(images(8))
    model.eval().fuse_model()
    model.classifier[0] = torch.nn.Identity()  # Nor does it know dropout.
    fused: torch.nn.Module = model
    return fused


def through_nnapi(model: torch.nn.Module, image: torch.Tensor) -> torch.Tensor:
    image.nnapi_nhwc = True  # type: ignore[attr-defined, unused-ignore]
    result: torch.Tensor = convert_model_to_nnapi(torch.jit.trace(model, image), image)(image)
    return result


def float_matches() -> bool:
    model, image = network(), images(1)
    expected = model(image)
    error = float((through_nnapi(model, image) - expected).abs().max() / expected.abs().max())
    print(f"float: the largest difference is {error:.1e} of the largest score")
    return error < 1e-4


def quantised_matches() -> bool:
    torch.backends.quantized.engine = "qnnpack"
    model, picture = network(), images(1)
    real_scores = model(picture)
    model.qconfig = quantization.get_default_qconfig("qnnpack")
    quantization.prepare(model, inplace=True)(images(8))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "must run observer")  # Blocks with no residual sum.
        quantization.convert(model, inplace=True)
    # The model that NNAPI gets takes and gives 8-bit tensors.
    image = model.quant(picture)
    model.quant = model.dequant = torch.nn.Identity()
    expected = model(image)

    def steps_from_eager(scores: torch.Tensor) -> torch.Tensor:
        distance: torch.Tensor = (scores - expected.dequantize()).abs() / expected.q_scale()
        return distance

    # QNNPACK rounds each sum once and NNAPI twice, so they cannot agree to the bit. They must
    # differ by less than quantising changed the scores.
    ours = steps_from_eager(through_nnapi(model, image).dequantize())
    floats = steps_from_eager(real_scores)
    print(
        f"quantised: {ours.mean():.2f} steps from eager on average and {ours.max():.0f} at most; "
        f"the float model is {floats.mean():.2f} and {floats.max():.0f}"
    )
    return bool(ours.mean() < floats.mean() and ours.max() < floats.max())


def main() -> int:
    torch.manual_seed(0)
    with torch.no_grad():
        return 0 if all([float_matches(), quantised_matches()]) else 1


if __name__ == "__main__":
    sys.exit(main())
