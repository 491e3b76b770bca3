"""Real-time use from C++, where the slowest frames count."""

from .harness import as_time, c_figures, on_software


def main():
    count = 200 if on_software() else 10_000
    median, nearly_all, longest = map(as_time, c_figures("frames", count))
    print(
        f"{count:,} frames of 1080p: median {median}, 99.9% within {nearly_all}, longest {longest}"
    )
