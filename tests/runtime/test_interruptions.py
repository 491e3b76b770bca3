"""Signal handlers and finalizers, which may raise or use the library at any point."""

import ast
import sys
from pathlib import Path

import pytest
from support import ROOT, on_wgpu, run, run_python

WORK = ["operations", "deferred", "transfers", "large_transfers", "kernels", "captures"]


@pytest.mark.slow
@pytest.mark.parametrize("how", ["raises", "uses the library"])
@pytest.mark.parametrize(
    ("backend", "work"), [*(("vulkan", work) for work in WORK), on_wgpu("opengl", "operations")]
)
def test_at_every_point(backend, work, how):
    script = Path(__file__).with_name("interrupting.py")
    assert int(run([sys.executable, script, backend, work, how]).stdout) > 300


def test_no_loop_under_a_lock_ends_in_a_condition():
    """Python 3.13 leaves the jump back from one outside the `with`, so an exception from a signal
    handler would keep the lock. Such a loop goes into a function of its own."""

    def ends_in_a_condition(node):
        if isinstance(node, ast.For | ast.While):
            return isinstance(node.body[-1], ast.If) and not node.body[-1].orelse
        inlined = ast.ListComp | ast.SetComp | ast.DictComp
        return isinstance(node, inlined) and any(each.ifs for each in node.generators)

    found = [
        f"{path.name}:{node.lineno}"
        for path in (ROOT / "src").rglob("[!_]*.py")
        for block in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(block, ast.With) and "lock" in ast.unparse(block.items[0]).lower()
        for node in ast.walk(block)
        if ends_in_a_condition(node)
    ]
    assert not found


def test_a_real_handler_is_no_part_of_what_it_interrupts():
    run_python("""
        import signal
        x, count, seen = emc.zeros(4), emc.zeros(1, np.int32), []
        def report(*_):
            count[...] += 1
            seen.append(count.item())
        signal.signal(signal.SIGUSR1, report)
        with emc.record() as steps:
            x += 1
            signal.raise_signal(signal.SIGUSR1)
        steps.replay(3)
        doubled = emc.fuse(lambda v: (signal.raise_signal(signal.SIGUSR1), v * 2)[1])(x)
        assert (seen, count.item(), doubled[0].item()) == ([1, 2], 2, 6)
    """)


def test_a_handler_can_compile_while_the_queue_is_busy(backend):
    run_python(f"""
        import signal
        device, seen = emc.Device(backend="{backend}"), []
        x = emc.zeros(64, np.int32, device)
        functions = [emc.sum, emc.max, emc.argmax, emc.any, emc.prod, emc.mean]
        def report(*_):
            seen.append(functions[len(seen)](x * 0).item())
            if len(seen) < len(functions):
                signal.setitimer(signal.ITIMER_REAL, 0.003)
        signal.signal(signal.SIGALRM, report)
        signal.setitimer(signal.ITIMER_REAL, 0.003)
        steps = 0
        while len(seen) < len(functions):
            x += 1
            steps += 1
        assert seen == [0] * 6 and (x.numpy() == steps).all()
    """)
