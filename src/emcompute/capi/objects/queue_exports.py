"""emc_event_*, emc_recording_* and emc_profile_*: each function returns 0 or raises."""

from functools import partial
from pathlib import Path

from ...runtime.profiling import profile
from ...runtime.recording import record
from ...webgpu.native import CData
from ..pointers import ffi, path, result, store, struct_array
from ..tables import Held, events, pending_reads, profiles, recordings


def emc_event_done(event: CData, out: CData) -> int:
    return store(out, events[event].done())


def emc_event_wait(event: CData, timeout: float) -> int:
    events[event].wait(None if timeout < 0 else timeout)
    return 0


def emc_event_free(event: CData) -> int:
    events.free(event)
    if read := pending_reads.pop(event, None):
        read.delivery.cancel()
    return 0


def emc_recording_begin(out: CData) -> int:
    return recordings.put(result(out), record().__enter__())


def emc_recording_end(recording: CData) -> int:
    recordings[recording].__exit__(None)
    return 0


def emc_recording_replay(recording: CData, times: int, out: CData) -> int:
    event = recordings[recording].replay(int(ffi.cast("int64_t", times)))
    return events.put(out, event) if out else 0


def emc_recording_free(recording: CData) -> int:
    if recording:
        recordings[recording]._abandon()
    return recordings.free(recording)


def emc_profile_begin(out: CData) -> int:
    return profiles.put(result(out), Held(profile().__enter__(), []))


def emc_profile_end(handle: CData) -> int:
    profiles[handle].value.__exit__(None)
    return 0


def _list(c_type: str, attribute: str, handle: CData, out: CData, count: CData) -> int:
    result(out), result(count)
    held = profiles[handle]
    keep = struct_array(c_type, getattr(held.value, attribute))
    held.keep += keep
    out[0], count[0] = keep[0], len(keep[0])
    return 0


emc_profile_timings = partial(_list, "emc_timing", "launches")
emc_profile_transfers = partial(_list, "emc_transfer", "transfers")
emc_profile_compilations = partial(_list, "emc_compilation", "compilations")


def emc_profile_table(handle: CData, out: CData) -> int:
    held = profiles[handle]
    result(out)[0] = table = ffi.new("char[]", str(held.value).encode())
    held.keep.append(table)
    return 0


def emc_profile_save(handle: CData, name: CData) -> int:
    profiles[handle].value.save(Path(path(name, "path")))
    return 0


def emc_profile_free(handle: CData) -> int:
    if handle:
        profiles[handle].value._abandon()
    return profiles.free(handle)
