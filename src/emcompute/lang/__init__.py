"""What a kernel that is written in Python can call, beside Python's and NumPy's own functions."""

from .._names import publish as _publish
from .functions import *  # noqa: F403
from .functions import __all__ as __all__

_publish(globals(), __name__)
