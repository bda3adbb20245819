"""Compile, but do not run, the kernels of some fits for an H100. The compiler is stricter than the interpreter."""

from unittest.mock import Mock

from scenarios import fitted, uses
from triton.backends.compiler import GPUTarget
from triton.runtime import JITFunction, driver

from harmonium.backends import pytorch

target = GPUTarget("cuda", 90, 32)
driver.set_active(Mock(get_current_device=lambda: 0, get_current_target=lambda: target))
launch, compiled = JITFunction.run, set()
JITFunction.run = lambda *given, warmup, **options: compiled.add(launch(*given, warmup=True, **options).name)
pytorch._FUSED_ON.add("cpu")

for name in "large batches", "potts", "ring", "tempering":
    fitted(name, "torch:cpu")
uses("pcd", "torch:cpu")
print(*compiled)
