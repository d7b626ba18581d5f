"""What a user sees during a long call."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from threading import Lock, Timer

from rich.console import Console
from rich.live import Live
from rich.progress import Progress, ProgressColumn, SpinnerColumn, Task
from rich.text import Text

from pymc_hmm_overfit.kernels.jit import COMPILER

PATIENCE = 2.0  # seconds
_SCREEN = Lock()


class _Compiling(ProgressColumn):
    def render(self, task: Task) -> Text:
        return Text("compiling, this once" * COMPILER.is_busy)


def progress_bar(shown: bool) -> Progress:
    """Return a bar that also says when it stands still for the compiler."""
    columns = *Progress.get_default_columns(), _Compiling()
    return Progress(*columns, console=Console(stderr=True), disable=not shown)


@contextmanager
def _spinner(text: str) -> Iterator[None]:
    shown: list[Live] = []

    def show() -> None:
        if (console := Console(stderr=True)).is_jupyter or not console.is_terminal:
            return
        line = Progress(SpinnerColumn(), text, _Compiling())
        line.add_task(text, total=None)
        quiet = {"transient": True, "redirect_stdout": False, "redirect_stderr": False}
        shown.append(Live(line, console=console, **quiet))  # type: ignore[arg-type]
        shown[0].start()

    (timer := Timer(PATIENCE, show)).start()
    try:
        yield
    finally:
        timer.cancel()
        timer.join()
        for live in shown:
            live.stop()


@contextmanager
def waiting(text: str | None) -> Iterator[None]:
    """On a terminal, show a spinner if the block is slow. It leaves no trace.

    Only the outermost block shows one, so a block without a ``text`` silences those within it.
    """
    with ExitStack() as stack:
        if _SCREEN.acquire(blocking=False):
            stack.callback(_SCREEN.release)
            if text is not None:
                stack.enter_context(_spinner(text))
        yield
