"""The one choice of device, for every command. Importing this does not load PyTorch."""

from functools import cache
from typing import TYPE_CHECKING

from mmfauna_data.errors import UserError
from mmfauna_data.progress import notice

if TYPE_CHECKING:
    import torch

#: The largest error that a device may make in the check, as a share of the largest value.
#: It leaves room for the 10-bit products of CUDA's convolutions.
_TOLERANCE = 0.02


def choose_device(name: str | None = None) -> "torch.device":
    """The device "cpu", "cuda", "cuda:N" or "mps". By default, a GPU that works, or else the CPU.

    A GPU works if it gives the CPU's result for a small network and its gradients.
    """
    import torch

    if name == "cpu":
        return torch.device("cpu")
    gpus = _gpus()
    if name is not None:
        if name not in gpus:
            raise UserError(f"There is no device {name!r}. Use {', '.join(['cpu', *gpus])}.")
        if fault := _fault(name):
            raise UserError(f"The device {name} does not work here: {fault}. Use --device cpu.")
        return torch.device(name)
    if not gpus:
        return torch.device("cpu")
    if fault := _fault(gpus[0]):
        notice(f"Using the CPU, because the device {gpus[0]} does not work here: {fault}.")
        return torch.device("cpu")
    return torch.device(gpus[0])


def backbone_batch_size(device: "torch.device") -> int:
    """How many crops a frozen backbone takes at once.

    A CPU gains nothing from batches, and with one crop the features never depend on their batch.
    """
    return 1 if device.type == "cpu" else 32


def _gpus() -> list[str]:
    """The names of this machine's GPUs, with the default first."""
    import torch

    if torch.cuda.is_available():
        return ["cuda", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))]
    return ["mps"] if torch.backends.mps.is_available() else []


@cache
def _fault(name: str) -> str | None:
    """Why the device fails the check, or None if it passes."""
    try:
        results = _sample_results(name)
    except (RuntimeError, TypeError) as error:
        return str(error).strip().partition("\n")[0].rstrip(".")
    for found, expected in zip(results, _sample_results("cpu"), strict=True):
        if not (found - expected).abs().max() <= _TOLERANCE * expected.abs().max():
            return "its results differ from the CPU's"
    return None


def _sample_results(name: str) -> list["torch.Tensor"]:
    """The output and gradients of a tiny network that has each kind of layer in our recipes."""
    import torch
    from torch.nn import functional

    with torch.inference_mode(False), torch.enable_grad():
        generator = torch.Generator().manual_seed(0)
        shapes = (2, 3, 12, 12), (2, 16, 16, 2), (16, 3, 3, 3), (16, 1, 3, 3)
        images, grid, *kernels = (torch.randn(s, generator=generator).to(name) for s in shapes)
        dense, depthwise = (kernel.requires_grad_() for kernel in kernels)

        images = functional.interpolate(images, scale_factor=2, mode="bicubic")
        images = functional.grid_sample(images, grid, padding_mode="border", align_corners=False)
        maps = functional.gelu(functional.conv2d(images, dense, stride=2))
        maps = functional.conv2d(maps, depthwise, padding=1, groups=16)
        tokens = functional.layer_norm(maps.flatten(2).mT, [16])[:, None]
        tokens = functional.scaled_dot_product_attention(tokens, tokens, tokens)
        logits = functional.pixel_shuffle(tokens.mT.reshape(maps.shape), 2).flatten(2)
        gradients = torch.autograd.grad(logits.logsumexp(2).sum(), [dense, depthwise])
    return [tensor.detach().cpu() for tensor in (logits, *gradients)]
