from ops.conftest import backend  # noqa: F401  Here too, OpenGL is left to `test-slow`.
