"""Spare Numba the work of turning each helper of a kernel into machine code that nothing would run.

Numba optimises and assembles every function, and then again within each of its callers. That would be two fifths of
the time that compilation takes. Should Numba rename the hooks below, it only goes back to doing so.
"""

from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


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
