"""Run the benchmarks, one thing at a time, and print Markdown tables."""

import argparse
import importlib
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from docs.markdown_table import render_markdown

PEERS = Path(__file__).resolve().parents[2] / ".venv-peers" / "bin" / "python"
PARTS = ["markov", "hidden", "profiles", "logs", "goals", "imports", "sliders"]


def format_comparison(row: dict) -> dict:
    ratio, target = row["peer_s"] / row["ours_s"], row["target_ratio"]
    is_met = (not target or ratio >= target) and row.get("quality_met", True)
    return {
        "job": row["job"],
        "beside": row["peer"],
        "ours, s": f"{row['ours_s']:.3g}",
        "theirs, s": f"{row['peer_s']:.3g}",
        "ratio": f"{ratio:.2f}" if ratio < 3 else f"{ratio:.1f}",
        "target": f"{target:g}, {'met' if is_met else '**missed**'}" if target else "",
        "note": row["note"],
    }


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks", description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {PARTS} (the default is these) or survey")
    parser.add_argument("--scale", action="store_true", help="time and memory at ten times the usual size")
    options = parser.parse_args()
    rows = []
    for part in options.parts or (PARTS[:-2] if options.scale else PARTS):
        module = importlib.import_module(f"tests.benchmarks.{part}")
        with TemporaryDirectory() as directory:
            if part == "survey":
                print(
                    render_markdown(
                        module.build_table(Path(directory)).map("{:.2f}".format).reset_index(names="seconds")
                    )
                )
            elif options.scale:
                formats = {"size": "{:,}", "seconds": "{:.1f}", "peak_mb": "{:,.0f}"}
                scale_rows = module.run_scale_benchmarks(Path(directory))
                rows += [
                    {key: formats.get(key, "{}").format(value) for key, value in row.items()}
                    for row in scale_rows
                ]
            else:
                rows += map(format_comparison, module.run_benchmarks(PEERS, Path(directory)))
    if rows:
        print(render_markdown(pd.DataFrame(rows)))


if __name__ == "__main__":
    main()
