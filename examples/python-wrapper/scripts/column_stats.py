"""Prints statistics for each column of a CSV file, as JSON.

Usage: column_stats.py [--column NAME]... FILE
"""

import argparse
import csv
import json
import math
import statistics
import sys
from collections import Counter


def describe(cells):
    values = [cell.strip() for cell in cells if cell and cell.strip()]
    summary = {"count": len(values), "missing": len(cells) - len(values)}
    try:
        numbers = [float(value) for value in values]
    except ValueError:
        numbers = []
    if not numbers or not all(map(math.isfinite, numbers)):
        return summary | {"distinct": len(set(values)), "commonest": dict(Counter(values).most_common(3))}
    return summary | {
        "min": min(numbers),
        "median": statistics.median(numbers),
        "mean": statistics.mean(numbers),
        "max": max(numbers),
    }


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--column", action="append")
    parser.add_argument("file")
    arguments = parser.parse_args()
    try:
        with open(arguments.file, newline="", encoding="utf-8-sig") as file:
            reader = csv.DictReader(file)
            names, rows = reader.fieldnames or [], list(reader)
    except (OSError, UnicodeDecodeError, csv.Error) as error:
        sys.exit(f"cannot read {arguments.file} as UTF-8 CSV: {error}")
    for name in arguments.column or []:
        if name not in names:
            sys.exit(f"there is no column {name}; the columns are {', '.join(names)}")
    print(json.dumps({name: describe([row[name] for row in rows]) for name in arguments.column or names}))


if __name__ == "__main__":
    main()
