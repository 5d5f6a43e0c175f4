"""Compile a helper only as far as its callers need.

Numba optimises every function and makes machine code of it, and does both again inside each caller. A helper
that is always inlined needs neither, which spares a quarter of a kernel's compile time.
"""

from collections.abc import Callable
from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class PartCompiler(Compiler):
    def compile_extra(self, function: Callable) -> Any:
        self.state.library = _Part(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)


class _Part(JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        """Callers link a copy. The original still defines its globals, which Numba looks up, but emits no code."""
        self._shared_module = self._final_module.clone()
        for own, shared in zip(self._final_module.functions, self._shared_module.functions):
            if not own.is_declaration:
                if own.linkage.name == "external":
                    shared.linkage = "linkonce_odr"
                own.linkage = "available_externally"
        super()._finalize_final_module()
