"""Run the benchmarks, and write their tables into performance.md and panels.md of docs/evidence.

python benchmarks/run.py                 everything
python benchmarks/run.py --rows AGL      some rows, printed only
"""

import argparse
from pathlib import Path


def main():
    # Not at the top, since each job's process imports this file again.
    import panels
    import side_by_side
    import since_release
    import tenfold
    import wide
    import without_peer
    from common import machine, publish

    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument(
        "parts", nargs="*", help="peers panels since_release tenfold without_peer wide"
    )
    parser.add_argument("--rows", help="letters of the rows to run beside their peers")
    parser.add_argument("--peers", type=Path, default=Path(__file__).parent / ".peers")
    arguments = parser.parse_args()
    rows, peers = arguments.rows, arguments.peers
    others = [name for name in rows or side_by_side.ROWS if name not in "LM"]
    tables = {
        "peers": lambda: side_by_side.table(others, peers),
        "panels": lambda: panels.speed(peers),
        "since_release": since_release.table,
        "tenfold": tenfold.table,
        "without_peer": without_peer.table,
        "wide": wide.table,
    }
    if rows:
        for part in dict.fromkeys("panels" if name in "LM" else "peers" for name in rows):
            tables[part]()
        return
    for part in arguments.parts or tables:
        publish(part, tables[part](), "panels.md" if part == "panels" else "performance.md")
        publish("machine", f"Measured on {machine()}.")


if __name__ == "__main__":
    main()
