"""Write a program into a new workspace and run it: python3 run.py NAMESPACE [IMAGE]."""

import sys

from commandrun import Client

namespace, image, *_ = *sys.argv[1:], "python:3.15"

with Client(namespace=namespace).workspace(image=image) as ws:
    ws.files.write("t.py", "print(6 * 7)")
    result = ws.run("python3 t.py", timeout=60)

print(result.verdict, result.exit_code, result.stdout, end="")
print(result.stderr, *result.notices, sep="\n", end="", file=sys.stderr)
