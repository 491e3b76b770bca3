"""Runs inside the cffi embedding module when it starts."""

from _emcompute_core import ffi, lib

try:
    from emcompute.capi.exports import attach

    attach(ffi, lib, "@VERSION@")
except Exception as error:
    message = str(error)
    if not message.startswith("broken installation"):
        message = f"broken installation: {type(error).__name__}: {error}; reinstall emcompute"
    lib.emc_core_set_error(message.encode(errors="replace"))
else:
    lib.emc_core_attached()
