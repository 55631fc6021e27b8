"""read_text.py PICTURE [--runtime onnxruntime] [--runs N]: RapidOCR, which knows only onnxruntime, on anysize.

It needs `pip install rapidocr`. The text goes to stdout, and the time to stderr.
"""

import argparse
import importlib
import statistics
import sys
import time

parser = argparse.ArgumentParser()
parser.add_argument("picture")
parser.add_argument("--runtime", choices=["anysize", "onnxruntime"], default="anysize")
parser.add_argument("--runs", type=int, default=1)
arguments = parser.parse_args()

# This line is all that it takes, provided that it comes before the library's own import.
sys.modules["onnxruntime"] = importlib.import_module(arguments.runtime)

from rapidocr import RapidOCR  # noqa: E402

reader = RapidOCR(params={"Global.log_level": "warning"})
seconds = []
for _ in range(arguments.runs):
    start = time.perf_counter()
    result = reader(arguments.picture)
    seconds.append(time.perf_counter() - start)

for line, score in zip(result.txts or [], result.scores or [], strict=True):
    print(f"{score:.4f} {line}")
print(f"{arguments.runtime}: first {seconds[0]:.3f} s, median {statistics.median(seconds):.3f} s", file=sys.stderr)
