"""Compiles inner functions only as far as linking them needs.

Numba would optimise each one, together with all that it calls, and make machine code of it. Then it would do the same
again in each caller, although only the outermost kernel's code ever runs.
"""

from types import SimpleNamespace
from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _LinkOnlyLibrary(JITCodeLibrary):  # type: ignore[misc]
    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalize_dynamic_globals()
        self._finalized = True

    def get_pointer_to_function(self, _name: str) -> int:
        self._ensure_finalized()
        return 0

    @property
    def codegen(self) -> Any:
        """With no machine code, there is no place for the environment that numba stores once it has finalized."""
        return SimpleNamespace(set_env=lambda *_: None) if self._finalized else self._codegen


class LinkOnly(Compiler):  # type: ignore[misc]
    """A `pipeline_class` for a function that only compiled code calls."""

    def compile_extra(self, function: Any) -> Any:
        self.state.library = _LinkOnlyLibrary(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)
