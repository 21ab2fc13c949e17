"""`detmap warmup`."""

from __future__ import annotations

import time

import click

from detmap.cli import options
from detmap.cli.base import Command, emit
from detmap.errors import DetmapError


@click.command("warmup", cls=Command)
@options.as_json
@options.threads
def command(as_json: bool, threads: int | None) -> None:
    """Compile now, so that no later run has to wait.

    An installed wheel comes compiled. This is for an editable install, or an unusual processor.
    """
    from detmap.kernels import jit, native, shipped, sources
    from detmap.kernels.signatures import symbol
    from detmap.support.parallel import using_threads

    started = time.perf_counter()
    sources.import_every_kernel()
    with using_threads(threads):
        for kernel in jit.IMPORTED:
            kernel.load()
    folder, count = native.cache_folder(), len(jit.IMPORTED)
    if not all(native.is_cached(kernel.function) for kernel in jit.IMPORTED):
        raise DetmapError(
            f"the kernels could not be stored in {folder}.\n"
            "Set DETMAP_CACHE_DIR to a folder you can write to, and unset DETMAP_PLAIN_NUMBA, "
            "NUMBA_DISABLE_JIT and NUMBA_BOUNDSCHECK."
        )
    document = {"kernels": count, "cache": str(folder), "seconds": time.perf_counter() - started}
    came_compiled = all(shipped.read(symbol(kernel.function)) for kernel in jit.IMPORTED)
    where = "came compiled" if came_compiled else f"are ready in {folder}"
    emit(as_json, document, lambda: f"{count} kernels {where}.")
