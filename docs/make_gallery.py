"""Remake gallery.md and its pictures. Each is the result of the call under it."""

from pathlib import Path

import workbench as wb
from workbench import panels, plots

DOCS = Path(__file__).parent
INTRODUCTION = """# Gallery

Each figure of the two papers, as the workbench draws it. Under a picture is the call that shows it with its
sliders, where `msnbc = wb.datasets.msnbc()` and `portal = wb.datasets.simulate_portal().counts`.
`make gallery` remakes this page.
"""
PALLIS = """## Pallis, Angelis and Vakali: clusters of sessions

On the paper's data, the visits to msnbc.com on 28 September 1999 (David Heckerman; thanks to msnbc.com). The
paper does not say how it drew its sample, so these are other clusters. [What replicates](replication.md)
compares the findings.
"""
CORSINI = """## Corsini, De Dosso, Lazzerini and Marcelloni: profiles of users

The paper's log was never published, so this portal is **simulated**. Finding its planted profiles tests the
method, and does not confirm the paper.
"""
PEOPLE = """## People, positions and covariates

`course` is the **simulated** course of [the page on people](people.md), with its attributes, and
`model = wb.MarkovMixture(3, unit="visitors").fit(course)`. Notebook 11 has these figures with controls.
"""
# The section's opening, and for each picture its heading, file name and call.
SECTIONS = {
    PALLIS: [
        ("The number of clusters", "held-out", "panels.ChooseK(msnbc)"),
        ("Table 1: clusters by categories", "contingency", "panels.Validation(msnbc)"),
        ("Figure 1a: the clusters", "map-clusters", "panels.Map(msnbc, view='Figure 1a: clusters')"),
        ("Figure 1b: the categories", "map-categories", "panels.Map(msnbc, view='Figure 1b: categories')"),
        ("Figure 2: what each cluster reads", "clusters", "panels.Clusters(msnbc)"),
    ],
    CORSINI: [
        ("The filter", "filter", "panels.Filter(portal)"),
        ("Figures 1 and 2: users by topic", "topics", "panels.Filter(portal, view='Figures 1 and 2')"),
        ("The number of profiles", "xie-beni", "panels.ChooseC(portal)"),
        ("Figure 3: the profiles", "profiles", "panels.Profiles(portal, view='All profiles')"),
        ("Table 1: a profile's rules", "rules", "panels.Rules(portal)"),
    ],
    "## Beyond the papers\n": [
        ("Reproducible segments", "segments", "panels.Segments(msnbc)"),
        ("Their typical paths", "paths", "panels.Segments(msnbc, view='Typical paths')"),
        ("The test, calibrated", "null", "panels.Validation(msnbc, view='Null distribution')"),
        (
            "The next page",
            "next-page",
            "panels.NextPage(msnbc, order=2, content_weight=3, path=['news', 'tech'])",
        ),
        ("Sessions of each cluster", "sessions", "panels.Clusters(msnbc, k=5, view='Sessions')"),
    ],
    PEOPLE: [
        ("States by position", "state-distribution", "plots.plot_state_distribution(msnbc)"),
        ("Sequences by cluster", "sequence-index", "plots.plot_sequence_index(course, by=model)"),
        (
            "Covariate effects",
            "covariate-effects",
            "plots.plot_covariate_effects(wb.estimate_covariate_effects(model, course, "
            "['prior_grade', 'enrollment', 'sex']))",
        ),
    ],
}


def main() -> None:
    course, students = wb.datasets.simulate_course()
    namespace = {
        "wb": wb,
        "panels": panels,
        "plots": plots,
        "msnbc": wb.datasets.msnbc(),
        "portal": wb.datasets.simulate_portal().counts,
        "course": course.join_attributes(students),
        "model": wb.MarkovMixture(3, unit="visitors").fit(course),
    }
    parts = [INTRODUCTION]
    for opening, pictures in SECTIONS.items():
        parts.append(opening)
        for heading, name, call in pictures:
            result = eval(call, namespace)
            figure = result.wait().figure if isinstance(result, panels.Panel) else result
            image = f"images/gallery/{name}.png"
            wb.save_figure(figure, DOCS / image, overwrite=True)
            parts.append(f"### {heading}\n\n![{heading}]({image})\n\n`{call}`\n")
    (DOCS / "gallery.md").write_text("\n".join(parts), "utf-8")


if __name__ == "__main__":
    main()
