"""The exceptions that EMCompute raises."""


class EMComputeError(Exception):
    """The base of every EMCompute error."""


class NoDeviceError(EMComputeError):
    """No adapter matches the request, or this process cannot use one."""


class CompileError(EMComputeError):
    """WGSL was rejected. `line` and `column` count from 1 in the text that the user gave."""

    def __init__(self, message: str, line: int | None = None, column: int | None = None) -> None:
        super().__init__(message)
        self.line = line
        self.column = column


class ArgumentError(EMComputeError, ValueError):
    """An argument is missing, malformed or does not fit its declaration."""


class BoundsError(ArgumentError, IndexError):
    """An index is out of range. NumPy's users catch IndexError for that."""


class LimitError(EMComputeError):
    """The work is valid, but larger than a limit of the device or of the library."""


class UnsupportedError(EMComputeError):
    """The device or the library lacks what the work needs."""


class OutOfMemoryError(EMComputeError):
    """Memory ran out. The device goes on working."""


class DeviceLostError(EMComputeError):
    """The device was closed, or its driver gave up. Make a new one."""
