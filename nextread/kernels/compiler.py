"""Numba's compiler, without the work that kernels do not need. It leans on numba's internals, so numba is pinned."""

from types import SimpleNamespace
from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler, Flags

from nextread.garbage import collection_paused

_DEFAULT_FLAGS = Flags().values()


class _QuickFlags(Flags):  # type: ignore[misc]
    """Numba hashes and compares its flags for each call that it types, and reads them one property at a time."""

    def values(self) -> dict[str, Any]:
        return {**_DEFAULT_FLAGS, **self._values}


class _Library(JITCodeLibrary):  # type: ignore[misc]
    def _optimize_functions(self, module: Any) -> None:
        """Numba would also build a pipeline of passes for each function that is only declared."""
        module.data_layout = self._codegen._data_layout
        for function in module.functions:
            if not function.is_declaration:
                passes, builder = self._codegen._function_pass_manager()
                passes.run(function, builder)


class _LinkOnlyLibrary(_Library):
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


class KernelCompiler(Compiler):  # type: ignore[misc]
    """The `pipeline_class` of a function that becomes machine code."""

    library: type[_Library] = _Library

    def compile_extra(self, function: Any) -> Any:
        state = self.state
        state.flags = _QuickFlags(state.flags)
        state.library = self.library(state.targetctx.codegen(), function.__qualname__)
        state.library.enable_object_caching()
        with collection_paused():  # which would take an eighth of the time
            return super().compile_extra(function)


class LinkOnly(KernelCompiler):
    """The `pipeline_class` of a function that only compiled code calls.

    Numba would optimise each one, together with all that it calls, and make machine code of it. Then it would do the
    same again in each caller, although only the outermost kernel's code ever runs.
    """

    library = _LinkOnlyLibrary
