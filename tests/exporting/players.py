"""Runs exports: in C, and in a browser."""

import base64
import functools
import http.server
import json
import os
import queue
import subprocess
import threading

import numpy as np
from support import ROOT, WARNINGS, run

import emcompute as emc

HERE = ROOT / "tests/exporting"


def host(results):
    results = results.values() if isinstance(results, dict) else results
    return [x.numpy() for x in ([results] if isinstance(results, emc.Array) else results)]


def build(folder, name, *sources, flags=(), compiler="cc"):
    places = [f"-I{folder}", f"-L{folder}", f"-Wl,-rpath,{folder}", "-lwgpu_native"]
    program, own = folder.parent / f"{name}_program.exe", folder / f"{name}.c"
    run([compiler, "-std=c99", *WARNINGS, *flags, *sources, own, "-o", program, *places])
    return program


def driver(folder, inputs, expected, **options):
    """A program that runs the export `work` on the bytes of a file, and writes its results' own."""
    sizes = [x.nbytes for x in (*inputs.values(), *expected)]
    arrays = "".join(f",arrays[{n}]" for n in range(len(sizes)))
    flags = [
        f"-DSIZES={','.join(map(str, sizes))}",
        f"-DGIVEN={len(inputs)}",
        f"-DARRAYS={arrays}",
    ]
    flags += options.pop("flags", [])
    return build(folder, "work", HERE / "driver.c", flags=flags, **options)


def split(data, like):
    ends = np.cumsum([0, *[x.nbytes for x in like]])
    pairs = zip(like, ends, strict=False)
    return [np.frombuffer(data, x.dtype, x.size, end).reshape(x.shape) for x, end in pairs]


def in_c(folder, rounds, like, launch=run, **options):
    """For each round's inputs: its results, in the dtypes and shapes of `like`, or its error."""
    program, files = driver(folder, rounds[0], like, **options), []
    for number, inputs in enumerate(rounds):
        files.append(folder.parent / f"round{number}")
        files[-1].write_bytes(b"".join(x.tobytes() for x in inputs.values()))
    lines = launch([program, folder / "work.bin", *files]).stdout.split("\f")
    return [line or split(file.read_bytes(), like) for line, file in zip(lines, files)]  # noqa: B905


class _Handler(http.server.SimpleHTTPRequestHandler):
    def do_POST(self):
        self.server.answers.put(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self.send_response(204)
        self.end_headers()

    def log_message(self, *_):
        pass


def answer_of_page(folder, script):
    """What an async function's body gives, or the text of its error, in headless Chromium."""
    (folder / "test.html").write_text(f"""<body><script type="module">
        const answer = await (async () => {{ {script} }})().catch(String);
        fetch("/", {{ method: "POST", body: JSON.stringify(answer) }});
    </script>""")
    handler = functools.partial(_Handler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.answers = queue.Queue()
        threading.Thread(target=server.serve_forever, daemon=True).start()
        options = """headless enable-unsafe-webgpu use-webgpu-adapter=swiftshader no-first-run
            disable-quic disable-background-networking disable-component-update disable-sync
            disable-gpu-watchdog"""
        options += " no-sandbox" * (os.geteuid() == 0)  # It does not start as root otherwise.
        command = ["chromium", *[f"--{each}" for each in options.split()]]
        command += [
            f"--user-data-dir={folder}/profile",
            f"http://127.0.0.1:{server.server_port}/test.html",
        ]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as browser:
            try:
                return server.answers.get(timeout=90)
            finally:
                browser.terminate()
                server.shutdown()


def in_browser(folder, rounds, like):
    """As `in_c`."""
    kinds = [
        [(typed_array(x.dtype), base64.b64encode(x.tobytes()).decode()) for x in inputs.values()]
        for inputs in rounds
    ]
    answers = answer_of_page(
        folder.parent,
        f"""const instance = await (await import("./{folder.name}/work.js")).create(), answers = [];
        for (const round of {json.dumps(kinds)}) {{
          const inputs = round.map(([kind, text]) =>
            new globalThis[kind](Uint8Array.fromBase64(text).buffer));
          const texts = (all) => [all].flat().map((x) => new Uint8Array(x.buffer).toBase64());
          answers.push(await instance.run(...inputs).then(texts, (error) => error.message));
        }}
        instance.free();
        return answers;""",
    )
    assert isinstance(answers, list), answers
    return [
        x if isinstance(x, str) else split(b"".join(map(base64.b64decode, x)), like)
        for x in answers
    ]


def typed_array(dtype):
    return f"{'Big' * (dtype.char in 'lL')}{dtype.name.capitalize()}Array"
