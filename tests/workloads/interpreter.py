"""interpreter.py [SECONDS]: keeps CPython busy in many of its parts, for that much CPU time."""

import json
import re
import sys
import time


def fibonacci(n: int) -> int:
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


def work() -> int:
    rows = [{"id": i, "name": f"row {i * 7919 % 1000}", "tags": ["a", "b"]} for i in range(500)]
    text = json.dumps(sorted(rows, key=lambda row: str(row["name"])))
    return len(json.loads(text)) + len(re.findall(r"row \d+5", text)) + fibonacci(18)


end = time.process_time() + float(sys.argv[1] if len(sys.argv) > 1 else 1)
while time.process_time() < end:
    work()
