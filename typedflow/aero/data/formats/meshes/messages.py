"""VTK reports faults on the side. Here they are collected, so that they can become exceptions."""

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from typedflow.support.extras import needs_extra

with needs_extra("vtk", "Reading and writing meshes"):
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


def first_fault(window: vtkStringOutputWindow, with_warnings: bool) -> str | None:
    """The first line of the first error, without the place in VTK's source."""
    output = window.GetOutput()
    text = output.decode(errors="replace") if isinstance(output, bytes) else output
    kinds = "ERROR|Warning" if with_warnings else "ERROR"
    found = re.search(rf"(?:{kinds}).*\n?(?:\w* ?\(\w+\): )?(.*)", text)
    return found[1].strip()[:300] if found else None
