"""No value of any control causes an unexpected exception."""

from dataclasses import replace

import ipywidgets as w
import plotly.graph_objects as go
import pytest

import workbench as wb
from workbench import panels

MARKUP_NAMES = ["<script>alert(1)</script>", "=cmd()", "$x$", "%{y}", "1", "a & b"]
# The ValueErrors that an extreme value may cause.
EXPECTED_ERRORS = "leaves nobody|distinct|candidate rules|categories and the limit|cannot be read"


@pytest.fixture(scope="module")
def sessions():
    return wb.datasets.simulate_msnbc(7_000)


@pytest.fixture(scope="module")
def portal():
    return wb.datasets.simulate_portal(n_users=4_000).counts


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    return wb.example_log(tmp_path_factory.mktemp("log"), 200)


def get_extreme_values(control):
    if isinstance(control, w.SelectionSlider):
        return [control.options[0][1], control.options[-1][1]]
    if isinstance(control, w.IntRangeSlider):
        return [(control.min, control.min), (control.max, control.max)]
    if isinstance(control, w.IntSlider):
        return [control.min, control.max]
    if isinstance(control, w.Dropdown):
        return list(control._options_values)
    return [True, False] if isinstance(control, w.Checkbox) else []


def iter_view_figures(panel):
    """The figure of each view, checked against plotly's schema."""
    for view in panel.controls["view"].options if "view" in panel.controls else [None]:
        if view:
            panel.set(view=view)
        if error := panel.error:
            assert isinstance(error, ValueError)
            with pytest.raises(ValueError, match=EXPECTED_ERRORS):
                panel.get_output()
        else:
            assert (
                "NaN" not in panel.figure.to_json()
                and panel.table.attrs["source"] == panel.figure.layout.meta
            )
            yield go.Figure(panel.figure.to_dict())


@pytest.mark.parametrize(
    ("create_panel", "data", "start"),
    [
        (panels.Sample, "sessions", {}),
        (panels.Clusters, "sessions", {"size": 500}),
        (panels.ChooseK, "sessions", {"size": 500, "k": 3}),
        (panels.Validation, "sessions", {"size": 500, "k": 2}),
        (panels.Map, "sessions", {"size": 500}),
        (panels.Filter, "portal", {}),
        (panels.Profiles, "portal", {}),
        (panels.ChooseC, "portal", {"span": (4, 6)}),
        (panels.Rules, "portal", {"support": 0.01}),
        (panels.OwnLog, "log", {}),
    ],
)
def test_every_control_at_both_ends_in_every_view(create_panel, data, start, request):
    panel = create_panel(request.getfixturevalue(data), **start)
    assert panel.error is None
    for name, initial_value in panel.settings.items():
        for end in get_extreme_values(panel.controls[name]):
            panel.set(**{name: end})
            assert all("simulated" in figure.layout.title.text for figure in iter_view_figures(panel))
        panel.set(**{name: initial_value})
    assert panel.wait().error is None
    panel.close()


@pytest.mark.parametrize("k", [1, 2])
def test_ellipses_on_maps_with_too_few_axes(sessions, k):
    panel = panels.Map(sessions, k=k, size=500, ellipses=True).wait()
    assert len(panel.ca.eigenvalues) == k - 1 and "ellipses" not in panel.figure.layout.title.text
    assert "ellipses" in panel.set(k=3).wait().figure.layout.title.text


def test_every_panel_escapes_category_names(sessions):
    renamed = replace(
        sessions[:600], categories=MARKUP_NAMES + sessions.categories[6:], source="<script>.log"
    )
    created = [
        create_panel(renamed, k=3) for create_panel in (panels.Clusters, panels.Validation, panels.Map)
    ]
    created += [create_panel(renamed, c=3) for create_panel in (panels.Profiles, panels.Rules)]
    created += [
        panels.Sample(renamed),
        panels.Filter(renamed),
        panels.NextPage(created[0].model, path=MARKUP_NAMES[:2]),
    ]
    for panel in created:
        drawn = [
            str(figure.to_dict() | {"layout": figure.layout.update(meta="")})
            for figure in iter_view_figures(panel)
        ]
        page = "".join([*drawn, panel._view.body.value])
        assert "&lt;script&gt;al" in page and "<script" not in page and "$x$" not in "".join(drawn)
        panel.close()


@pytest.mark.parametrize("create_panel", [panels.Clusters, panels.Validation, panels.Map, panels.Sample])
def test_sessions_of_one_view_in_one_category(create_panel):
    panel = create_panel(
        wb.Sessions.from_lists([["a"]] * 5), **({} if create_panel is panels.Sample else {"k": 1})
    )
    assert len(list(iter_view_figures(panel))) == len(panel.controls["view"].options)
