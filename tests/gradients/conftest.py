from ops.conftest import backend  # noqa: F401  Here too the second back end is left to `test-slow`.
