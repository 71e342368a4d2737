"""VTK reports faults on the side. Here they are collected, so that they can become exceptions."""

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from vtkmodules.vtkCommonCore import vtkLogger, vtkObject, vtkOutputWindow, vtkStringOutputWindow

# VTK has one message window for the whole process.
_WINDOW_LOCK = threading.RLock()


@contextmanager
def vtk_messages() -> Iterator[vtkStringOutputWindow]:
    """Collect what VTK would print, even if the program has switched its warnings off."""
    with _WINDOW_LOCK:
        window, earlier = vtkStringOutputWindow(), vtkOutputWindow.GetInstance()
        verbosity, display = vtkLogger.GetCurrentVerbosityCutoff(), vtkObject.GetGlobalWarningDisplay()
        vtkOutputWindow.SetInstance(window)
        vtkLogger.SetStderrVerbosity(vtkLogger.VERBOSITY_OFF)
        vtkObject.GlobalWarningDisplayOn()
        try:
            yield window
        finally:
            vtkObject.SetGlobalWarningDisplay(display)
            vtkLogger.SetStderrVerbosity(verbosity)
            vtkOutputWindow.SetInstance(earlier)


def first_fault(window: vtkStringOutputWindow, fatal_warnings: str | None) -> str | None:
    """The first line of the first error, or of a warning that has the pattern `fatal_warnings`."""
    output: str | bytes = window.GetOutput()
    text = output.decode(errors="replace") if isinstance(output, bytes) else output
    # Each message starts with its place in VTK's source, and the class and address of its object.
    for kind, message in re.findall(r"(ERROR|Warning).*\n?(?:\w* ?\(\w+\): )?(.*)", text):
        if kind == "ERROR" or (fatal_warnings is not None and re.search(fatal_warnings, message)):
            return str(message).strip()[:300]
    return None
