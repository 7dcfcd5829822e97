"""The peer of `longhaul stats`: the totals of a Locust history, read with csv."""

import csv
import json
import sys


def totals(path: str) -> dict[str, int]:
    with open(path, newline="") as file:
        rows = csv.reader(file)
        header = next(rows)
        name = header.index("Name")
        aggregated = [row for row in rows if row[name] == "Aggregated"]
    last = dict(zip(header, aggregated[-1], strict=True))
    return {
        "requests": int(last["Total Request Count"]),
        "failures": int(last["Total Failure Count"]),
    }


if __name__ == "__main__":
    print(json.dumps(totals(sys.argv[1])))
