"""The PyTorch devices of this machine. Importing this skips the tests where there is no PyTorch."""

import os

import pytest

torch = pytest.importorskip("torch")
HAS_GPU = torch.cuda.is_available()
DEVICES = ["torch:cpu", *["cuda"] * HAS_GPU, *["mps"] * torch.backends.mps.is_available()]
needs_gpu = pytest.mark.skipif(not HAS_GPU, reason="needs an NVIDIA GPU")

if not HAS_GPU:
    os.environ["TRITON_INTERPRET"] = "1"  # Triton looks at it on import.
