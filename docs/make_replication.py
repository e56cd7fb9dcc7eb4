"""Remake docs/replication.md and its figures: python -m docs.make_replication [SECTION ...]

Without arguments, every section is computed. A heading whose figures were not computed keeps its text.
"""

import re
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from string import Template

import pandas as pd

import workbench as wb
from docs.markdown_table import render_markdown
from tests.trials import alarms, comparisons
from tests.trials.changes import BROKEN_SHOPS, DRIFTING_SHOPS, NULL_SHOPS
from tests.trials.interests import DISTINCT_INTERESTS, EQUAL_INTERESTS
from workbench import plots
from workbench.datasets.scenarios import CLUSTERED_SCENARIOS, HOMOGENEOUS_SCENARIOS
from workbench.export.bundle import get_versions

DOCS = Path(__file__).parent
SAMPLE_COUNT = 40
VERDICT_SAMPLE_COUNT = 20
TRIAL_COUNT = 100
COMPARISON_TRIAL_COUNT = 200


def save_picture(figure: object, name: str, caption: str) -> str:
    wb.save_figure(figure, DOCS / "images" / f"{name}.png", overwrite=True)
    return f"![{caption}](images/{name}.png)"


def compute_clusters() -> dict[str, str]:
    sessions = wb.datasets.msnbc()
    found = wb.replicate_clusters(sessions, SAMPLE_COUNT)
    sample = sessions.sample(6_000)
    model, everyone = wb.MarkovMixture(9).fit(sample), wb.MarkovMixture(9).fit(sessions)
    ca = wb.correspondence(wb.contingency_table(model, sample))
    ellipses = wb.map_uncertainty(model, sample).ellipses(ca)
    choices = wb.choice_of_k(sessions).set_index("sessions").rename(index="{:,}".format)
    with_content = wb.replicate_clusters(sessions, SAMPLE_COUNT, content_weight=3)
    samples = pd.concat(
        [
            wb.compare_samples(sessions, [size], n_samples=count)
            for size, count in [(6_000, 24), (100_000, 8)]
        ],
        ignore_index=True,
    )
    stabilities = [
        wb.cluster_stability(*fit, 20).table["stability"] for fit in [(model, sample), (everyone, sessions)]
    ]
    return {
        "findings": render_markdown(found.table),
        "findings_picture": save_picture(
            plots.replication(found), "findings", "How often each finding holds"
        ),
        "choices": render_markdown(choices),
        "content_findings": render_markdown(with_content.table.drop(columns="criterion")),
        "samples": render_markdown(samples),
        "sample_stability": "{:.2f} to {:.2f}".format(*stabilities[0].agg(["min", "max"])),
        "full_stability": "{:.2f} to {:.2f}".format(*stabilities[1].agg(["min", "max"])),
        "map_picture": save_picture(
            plots.correspondence_map(ca, "columns", ellipses=ellipses), "map", "The categories"
        ),
    }


def compute_verdicts() -> dict[str, str]:
    sessions = wb.datasets.msnbc()
    samples = [sessions.sample(6_000, seed) for seed in range(VERDICT_SAMPLE_COUNT)]
    *checks, full_check = (
        wb.validate_clusters(wb.MarkovMixture(9).fit(data), data) for data in [*samples, sessions]
    )
    effect_sizes = [check.cramers_v for check in checks]
    return {
        "verdict_sample_count": str(VERDICT_SAMPLE_COUNT),
        "calibrated_count": str(sum(check.p_value <= check.alpha for check in checks)),
        "significant_count": str(sum(check.significant for check in checks)),
        "cramers_v": f"{min(effect_sizes):.2f} to {max(effect_sizes):.2f}",
        "full_verdict": full_check.verdict,
    }


def compute_memory() -> dict[str, str]:
    sessions = wb.datasets.msnbc()
    train, test = sessions[:900_000], sessions[900_000:960_000]
    bits = {
        f"K = {k}": {m: wb.MarkovMixture(k, order=m).fit(train).bits_per_view(test) for m in range(1, 6)}
        for k in (1, 9, 25)
    }
    return {"memory": render_markdown(pd.DataFrame(bits).rename_axis("order"))}


def compute_cluster_alarms() -> dict[str, str]:
    sample = wb.datasets.msnbc().sample(6_000)
    by_separation = wb.false_alarms(sample, 9, [0, 0.6, 1], TRIAL_COUNT, alpha=0.05)
    by_site = alarms.measure_shares(
        alarms.run_cluster_trial, HOMOGENEOUS_SCENARIOS, CLUSTERED_SCENARIOS, TRIAL_COUNT
    )
    figure = plots.false_alarms(by_separation)
    return {
        "alarms": render_markdown(by_separation.drop(columns=["trials", "alpha"])),
        "alarms_picture": save_picture(figure, "false-alarms", "False alarms and power"),
        "cluster_alarms": render_markdown(by_site.drop(columns="mean χ²")),
    }


def compute_segment_alarms() -> dict[str, str]:
    shares = alarms.measure_shares(
        alarms.run_segment_trial, alarms.HARDEST_NULLS, CLUSTERED_SCENARIOS, TRIAL_COUNT
    )
    return {"segment_alarms": render_markdown(shares)}


def compute_profile_alarms() -> dict[str, str]:
    shares = alarms.measure_shares(alarms.run_profile_trial, EQUAL_INTERESTS, DISTINCT_INTERESTS, TRIAL_COUNT)
    return {"profile_alarms": render_markdown(shares)}


def render_trials(trial: Callable, names: Iterable[str]) -> str:
    return render_markdown(comparisons.measure_outcomes(trial, names, COMPARISON_TRIAL_COUNT))


def compute_comparisons() -> dict[str, str]:
    return {
        "comparison_alarms": render_trials(comparisons.run_null_shop, NULL_SHOPS),
        "drift_trials": render_trials(comparisons.run_drifting_shop, DRIFTING_SHOPS),
        "comparison_power": render_trials(comparisons.run_broken_shop, BROKEN_SHOPS),
    }


def compute_changes() -> dict[str, str]:
    return {"change_trials": render_trials(comparisons.run_site, comparisons.SITES)}


def compute_intervals() -> dict[str, str]:
    return {
        "interval_trials": render_trials(comparisons.run_calibration, comparisons.POPULATIONS),
        "search_trials": render_trials(comparisons.run_search_calibration, comparisons.SEARCHED_SHOPS),
    }


def compute_profiles() -> dict[str, str]:
    sessions = wb.datasets.msnbc()
    counts = sessions.counts()
    msnbc, msweb, portal = map(
        wb.replicate_profiles, [counts, wb.datasets.msweb(), wb.datasets.simulate_portal().counts]
    )
    return {
        "real_profiles": render_markdown(msnbc.join(msweb.drop(columns="paper"))),
        "simulated_profiles": render_markdown(portal),
        "sensitivity_picture": save_picture(
            plots.sensitivity(wb.sensitivity(counts)), "sensitivity", "Sensitivity"
        ),
    }


SECTIONS = {
    "clusters": compute_clusters,
    "verdicts": compute_verdicts,
    "memory": compute_memory,
    "profiles": compute_profiles,
    "cluster_alarms": compute_cluster_alarms,
    "segment_alarms": compute_segment_alarms,
    "profile_alarms": compute_profile_alarms,
    "comparisons": compute_comparisons,
    "changes": compute_changes,
    "intervals": compute_intervals,
}


def split_by_heading(path: Path) -> dict[str, str]:
    """Return each heading's text, from the heading to the next one."""
    parts = re.split(r"(?m)^(?=#+ )", path.read_text("utf-8"))[1:]
    return {part.partition("\n")[0]: part for part in parts}


def update_page(figures: dict[str, str]) -> None:
    """Render each heading of the template whose figures are all known, and keep the text of the others."""
    values = figures | {
        "n_samples": SAMPLE_COUNT,
        "n_trials": TRIAL_COUNT,
        "comparison_trial_count": COMPARISON_TRIAL_COUNT,
        "versions": ", ".join(f"{name} {version}" for name, version in get_versions().items()),
    }
    current = split_by_heading(DOCS / "replication.md")
    parts = []
    for heading, text in split_by_heading(DOCS / "replication.template").items():
        template = Template(text)
        is_known = values.keys() >= set(template.get_identifiers())
        parts.append(template.substitute(values) if is_known else current.get(heading, ""))
    (DOCS / "replication.md").write_text("".join(parts), "utf-8")


if __name__ == "__main__":
    if not SECTIONS.keys() >= set(sys.argv[1:]):
        sys.exit(f"The sections are: {', '.join(SECTIONS)}.")
    computed: dict[str, str] = {}
    for section in sys.argv[1:] or SECTIONS:
        computed |= SECTIONS[section]()
        update_page(computed)
