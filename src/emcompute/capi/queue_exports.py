"""emc_event_*, emc_recording_* and emc_profile_*: each function returns 0 or raises."""

import os
from pathlib import Path

from ..runtime.profiling import profile
from ..runtime.recording import record
from ..webgpu.native import CData
from .handles import result
from .pointers import ffi, fill_struct, raw_text
from .tables import HeldProfile, deliveries, events, profiles, recordings


def emc_event_done(event: CData, out: CData) -> int:
    result(out)[0] = events[event].done()
    return 0


def emc_event_wait(event: CData, timeout: float) -> int:
    events[event].wait(None if timeout < 0 else timeout)
    return 0


def emc_event_free(event: CData) -> int:
    events.free(event)
    if entry := deliveries.pop(event, None):
        entry[1].cancel()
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
    recordings.free(recording)
    return 0


def emc_profile_begin(out: CData) -> int:
    return profiles.put(result(out), HeldProfile(profile().__enter__()))


def emc_profile_end(handle: CData) -> int:
    profiles[handle].profile.__exit__(None)
    return 0


def emc_profile_timings(handle: CData, out: CData, count: CData) -> int:
    result(out), result(count)
    held = profiles[handle]
    timings = ffi.new("emc_timing[]", len(held.profile.launches))
    held.keep.append(timings)
    for target, launch in zip(timings, held.profile.launches, strict=True):
        fill_struct(target, launch, held.keep)
    out[0], count[0] = timings, len(timings)
    return 0


def emc_profile_table(handle: CData, out: CData) -> int:
    held = profiles[handle]
    result(out)[0] = table = ffi.new("char[]", str(held.profile).encode())
    held.keep.append(table)
    return 0


def emc_profile_save(handle: CData, path: CData) -> int:
    profiles[handle].profile.save(Path(os.fsdecode(raw_text(path, "path"))))
    return 0


def emc_profile_free(handle: CData) -> int:
    if handle:
        profiles[handle].profile._abandon()
    profiles.free(handle)
    return 0
