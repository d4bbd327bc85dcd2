"""Loading the libraries quickly. This file must import none of them."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def loading_libraries() -> Iterator[None]:
    """For a process's first import of torch and Lightning, which makes most of the objects that it will ever have.

    They last as long as the process, so the garbage collector is spared going through them: now, later, and at exit.
    """
    if "torch" in sys.modules or not gc.isenabled():  # a command that another program has called
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
