"""The layout of the hidden buffer through which a running kernel reports to the host."""

#: The header's words, which are zero before a launch: the words printed, the faults recorded,
#: the complement of the lowest thread with a fault, and the flags.
PRINTED, FAULTS, LOWEST, FLAGS = range(4)
HEADER_BYTES = 16
#: STOPPED ends all loops of a debug kernel. CUT says that the driver cut a loop short.
STOPPED, CUT = 1, 2
#: A loop counts as endless after MOST_ITERATIONS iterations, including those of its inner loops.
MOST_ITERATIONS = 1 << 24

#: The index of two words that always hold 1. `Wrapper.watch_loop_budget` reads them.
ONES = 4

#: A fault is a site's number, an index, a length and the thread's three ids.
FIRST_FAULT, FAULT_WORDS = 8, 6
FAULTS_BYTES = 4 << 10
MOST_FAULTS = (FAULTS_BYTES // 4 - FIRST_FAULT) // FAULT_WORDS

#: A line is a site's number and its values. Zero in place of the number ends the lines.
FIRST_LINE = FAULTS_BYTES // 4
STATUS_BYTES = 1 << 20
PRINT_WORDS = STATUS_BYTES // 4 - FIRST_LINE
