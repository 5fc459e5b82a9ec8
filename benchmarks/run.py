"""Run the benchmarks, and write their tables into docs/evidence/performance.md.

python benchmarks/run.py                 everything
python benchmarks/run.py peers --rows AG some rows, printed only
"""

import argparse
from pathlib import Path


def main():
    # Not at the top, since each job's process imports this file again.
    import side_by_side
    import wide
    import without_peer
    from common import machine, publish

    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("parts", nargs="*", metavar="peers|without_peer|wide")
    parser.add_argument("--rows", help="letters of the rows to run beside their peers")
    parser.add_argument("--peers", type=Path, default=Path(__file__).parent / ".peers")
    arguments = parser.parse_args()
    tables = {
        "peers": lambda: side_by_side.table(arguments.rows or side_by_side.ROWS, arguments.peers),
        "without_peer": without_peer.table,
        "wide": wide.table,
    }
    for part in arguments.parts or tables:
        text = tables[part]()
        if not arguments.rows:
            publish(part, text)
            publish("machine", f"Measured on {machine()}.")


if __name__ == "__main__":
    main()
