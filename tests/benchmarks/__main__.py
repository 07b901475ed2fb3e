"""Run every benchmark, or those named: `python -m tests.benchmarks nem_speed`."""

import subprocess
import sys
from pathlib import Path

known = sorted(
    path.stem.removeprefix("bench_") for path in Path(__file__).parent.glob("bench_*.py")
)
if wrong := set(sys.argv[1:]) - set(known):
    sys.exit(f"Unknown benchmark {sorted(wrong)}. Valid choices: {', '.join(known)}")
for name in sys.argv[1:] or known:
    print(f"\n== {name}", flush=True)
    # A process each, so that one benchmark's caches and memory do not reach the next.
    subprocess.run([sys.executable, "-m", f"tests.benchmarks.bench_{name}"], check=True)
