"""Where public names live, and what to use for NumPy's names that are not among them."""

from typing import Any

_INSTEAD = {
    "array": "asarray",
    "ndarray": "Array",
    "absolute": "abs",
    "concatenate": "concat",
    "dot": "matmul",
    "mod": "remainder",
    "power": "pow",
    "transpose": "permute_dims",
    **{
        f"{name}_like": f"{name}(a.shape, a.dtype, a.device)" for name in ("empty", "ones", "zeros")
    },
    **{name: f"nn.{name}" for name in ("gelu", "relu", "sigmoid", "softmax")},
}


def publish(namespace: dict[str, Any], module: str) -> None:
    """Pickles, tracebacks and help() then name `module`, and not the file that has the code, so
    files can move without breaking a stored pickle."""
    for name in namespace["__all__"]:
        if callable(namespace[name]):
            namespace[name].__module__ = module


def missing(name: str) -> AttributeError:
    """The error for a name that the package lacks."""
    message = f"module 'emcompute' has no attribute {name!r}"
    if name in _INSTEAD:
        message += f"; use emcompute.{_INSTEAD[name]}"
    elif name.rstrip("0123456789") in ("bool", "int", "uint", "float"):
        message += f"; dtypes are NumPy's, such as numpy.{name}"
    return AttributeError(message)
