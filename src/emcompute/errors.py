"""The exceptions that EMCompute raises."""


class EMComputeError(Exception):
    """The base of every EMCompute error."""


class NoDeviceError(EMComputeError):
    """No adapter matches the request, or this process cannot use one."""


class CompileError(EMComputeError):
    """WGSL was rejected. `line` and `column` count from 1 in the text that the user gave, and
    `file` is the kernel's name or the path of the file that it included."""

    def __init__(
        self,
        message: str,
        line: int | None = None,
        column: int | None = None,
        file: str | None = None,
    ) -> None:
        super().__init__(message)
        self.line = line
        self.column = column
        self.file = file


class ArgumentError(EMComputeError, ValueError):
    """An argument is missing, malformed or does not fit its declaration."""


class BoundsError(ArgumentError, IndexError):
    """An index is out of range. NumPy's users catch IndexError for that.

    A kernel with `checks="debug"` sets all of these. An array operation may set `index` and
    `length`, and the others are then None.
    """

    #: The name of the variable.
    binding: str | None = None
    index: int | None = None
    #: The length of the array that was indexed, which may be a part of the variable.
    length: int | None = None
    file: str | None = None
    line: int | None = None
    #: The `global_invocation_id`.
    thread: tuple[int, int, int] | None = None


class KernelAssertionError(EMComputeError, AssertionError):
    """An `assert` in a kernel failed. `thread` is the `global_invocation_id`."""

    file: str | None = None
    line: int | None = None
    thread: tuple[int, int, int] | None = None


class LimitError(EMComputeError):
    """The work is valid, but larger than a limit of the device or of the library."""


class UnsupportedError(EMComputeError):
    """The device or the library lacks what the work needs."""


class OutOfMemoryError(EMComputeError):
    """Memory ran out. The device goes on working."""


class DeviceLostError(EMComputeError):
    """The device was closed, or its driver gave up. Make a new one."""
