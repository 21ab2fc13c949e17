"""Everything that speaks to LLVM directly: making object code, and linking it into this process."""

from __future__ import annotations

import functools
from typing import Any

import llvmlite.binding as llvm


def description() -> tuple[str, ...]:
    return llvm.get_process_triple(), *_processor()


@functools.cache
def _processor() -> tuple[str, str]:
    try:
        return llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
    except RuntimeError:  # LLVM cannot list the features of some processors
        return llvm.get_host_cpu_name(), ""


def _target(*, portable: bool = False) -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    baseline = "x86-64-v2" if target.triple.startswith("x86_64") else "generic"
    processor = (baseline, "") if portable else _processor()
    return target.create_target_machine(*processor, opt=3, codemodel="jitdefault", jit=True)


def object_code(assembly: str, entry: str, name: str, *, portable: bool) -> bytes:
    """Optimise a module and export `entry` as `name`. It may need nothing from outside."""
    module = llvm.parse_assembly(assembly)
    for item in (*module.functions, *module.global_variables):
        if item.name == entry:
            item.name = name
        elif not item.is_declaration:
            item.linkage = "internal"
            if item.is_function:
                item.add_function_attribute("alwaysinline")
    target = _target(portable=portable)
    options = llvm.create_pipeline_tuning_options(speed_level=3)
    options.loop_vectorization = options.slp_vectorization = True
    builder = llvm.create_pass_builder(target, options)
    builder.getModulePassManager().run(module, builder)
    for item in (*module.functions, *module.global_variables):
        if item.is_declaration and not item.name.startswith("llvm."):
            raise RuntimeError(f"{name} needs {item.name}, from Numba's runtime")
    return bytes(target.emit_object(module))


@functools.cache
def _engine() -> Any:
    return llvm.create_mcjit_compiler(llvm.parse_assembly(""), _target())


def link(code: bytes, name: str) -> int:
    """Load object code and return the address of its function."""
    engine = _engine()
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    return int(engine.get_function_address(name))
