"""Spare Numba work that kernels do not need. Should it rename the hooks used here, it only goes back to that work.

Numba optimises and assembles every function, and then again within each of its callers: two fifths of the time that
compilation takes. And before it reads its cache, it sets up its whole compiler: a fifth of a short command.
"""

from contextlib import suppress
from typing import Any, NamedTuple

from numba.core.caching import FunctionCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.registry import cpu_target


class _LinkedOnly(JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        """The kernel that links this code optimises it."""

    def _finalize_specific(self) -> None:
        self._finalized = True
        self._get_module_for_linking()  # Callers get this copy.
        for function in self._final_module.functions:
            if not function.is_declaration:
                function.linkage = "available_externally"  # LLVM emits nothing for these.
        super()._finalize_specific()


class HelperCompiler(Compiler):
    def compile_extra(self, function: Any) -> Any:
        self.state.library = _LinkedOnly(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)


class MachineCode(NamedTuple):
    address: int
    library: Any  # It owns the code.


def cached_code(function: Any, signature: Any) -> MachineCode | None:
    with suppress(AttributeError):
        if found := FunctionCache(function)._load_overload(signature, cpu_target.target_context):
            return MachineCode(
                found.library.get_pointer_to_function(found.fndesc.llvm_cfunc_wrapper_name), found.library
            )
    return None
