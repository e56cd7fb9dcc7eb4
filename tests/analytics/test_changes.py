"""Comparisons over time."""

from dataclasses import replace
from datetime import date

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import workbench as wb
from tests.trials.changes import DAY, MONDAY, simulate_shop
from tests.trials.comparisons import SITES, run_drifting_shop
from workbench.analytics.daily_regression import DailyRates


def build_shop(visitor_count=1_200, **options):
    return simulate_shop(np.random.default_rng(0), visitor_count, **options)


def build_daily_sessions(order_rates, sessions_per_day=400):
    """Return sessions of cart, then order with each day's rate, beside sessions of two unrelated pages."""
    rng = np.random.default_rng(0)
    days = rng.uniform(0, len(order_rates), sessions_per_day * len(order_rates))
    has_order = rng.random(len(days)) < np.array(order_rates)[days.astype(int)]
    entries = rng.choice(["home", "blog"], len(days))
    paths = [[entry, "cart", "order"][: 2 + order] for entry, order in zip(entries, has_order, strict=True)]
    details = pd.DataFrame({"visitor": range(len(days)), "start": MONDAY + days * DAY})
    return replace(wb.Sessions.from_lists(paths), details=details).with_goals([("order", "order")])


@pytest.mark.parametrize("name", [name for name in SITES if name.startswith("no change")])
def test_stationary_log_has_no_change(name):
    assert not any(SITES[name](seed)["any finding"] for seed in range(2))


@pytest.mark.parametrize("by", [None, "date", "2024-03-11", " 2024-03-11T01:00+01:00", date(2024, 3, 11)])
def test_lasting_change_has_start_and_no_end(by):
    result = wb.compare(build_shop(checkout=0.45, broken="date"), by)
    assert (result.date, result.end) == (pd.Timestamp("2024-03-11", tz="UTC"), None)
    assert "went from checkout to order" in result.findings["what"].head(3).tolist()
    assert ("around" in result.findings["finding"][0]) == (by in (None, "date"))


def test_outage_has_both_ends_and_shows_tested_rates():
    sessions = build_daily_sessions([0.7] * 8 + [0.1] * 3 + [0.7] * 10)
    result = wb.compare(sessions)
    assert [f"{moment:%F}" for moment in (result.date, result.end)] == ["2024-03-12", "2024-03-15"]
    row = result.findings.set_index("what").loc["reached order"]
    assert row["finding"].startswith("From around 2024-03-12 to 2024-03-14: ")
    is_inside = sessions.details["start"].dt.day.between(12, 14)
    has_order = sessions.lengths == 3
    assert (row["rate"], row["against"]) == (has_order[is_inside].mean(), has_order[~is_inside].mean())


def test_two_outages_are_both_found():
    result = wb.compare(build_daily_sessions([0.7] * 3 + [0.1] * 2 + [0.7] * 12 + [0.1] + [0.7] * 10))
    assert set(result.findings["group"]) == {"from 2024-03-07 to 2024-03-08", "on 2024-03-21"}


def test_single_weekend_is_no_change_and_is_stated():
    result = wb.compare(build_daily_sessions([0.7] * 5 + [0.2] * 2))
    assert result.findings.empty and "one weekend" in result.verdict


def test_change_before_single_weekend_lasts():
    result = wb.compare(build_daily_sessions([0.7] * 4 + [0.2] * 3))
    assert (result.date, result.end) == (pd.Timestamp("2024-03-08", tz="UTC"), None)


def test_change_is_found_among_many_rare_rates():
    result = wb.compare(build_shop(3_000, day_count=28, extra_page_count=40, checkout=0.3, broken="outage"))
    assert [f"{moment:%F}" for moment in (result.date, result.end)] == ["2024-03-12", "2024-03-15"]


def test_trend_is_gradual_and_has_no_date():
    result = wb.compare(build_daily_sessions(np.linspace(0.7, 0.4, 28), 2_000))
    assert result.date is None
    assert result.findings["finding"][0].startswith("A gradual change")
    assert result.findings["what"].is_unique


def test_fit_equals_weighted_least_squares():
    rng = np.random.default_rng(0)
    at_risk = rng.integers(200, 400, (21, 1))
    successes = rng.binomial(at_risk, np.where(np.arange(21)[:, None] < 9, 0.5, 0.4))
    design = np.c_[np.ones(21), np.arange(21) % 7 >= 5, np.arange(21) >= 9]
    weighted = design * np.sqrt(at_risk)
    coefficients = np.linalg.lstsq(weighted, successes / np.sqrt(at_risk))[0].ravel()
    rate = successes.sum() / at_risk.sum()
    variances = rate * (1 - rate) * np.diag(np.linalg.inv(weighted.T @ weighted))
    z_scores = DailyRates(successes, at_risk).fit(design).z_scores.ravel()
    assert z_scores == pytest.approx(coefficients / np.sqrt(variances))


@pytest.mark.parametrize("autocorrelation", [0, 0.8])
def test_coefficient_test_is_nearly_calibrated_under_site_wide_noise(autocorrelation):
    rng = np.random.default_rng(0)
    days = np.arange(60)
    covariance = 0.04 * autocorrelation ** np.abs(days - days[:, None])
    log_odds = rng.multivariate_normal(np.zeros(60), covariance, 2_000).T
    at_risk = np.full(log_odds.shape, 300)
    rates = DailyRates(rng.binomial(at_risk, expit(log_odds)), at_risk)
    z_scores = rates.test_coefficients(np.c_[np.ones(60), days >= 30]).z_scores[1]
    assert 0.015 < np.mean(np.abs(z_scores) > 1.96) < 0.075


def test_long_outage_has_exact_ends():
    result = wb.compare(build_daily_sessions([0.7] * 101 + [0.2] * 43 + [0.7] * 56, 100))
    assert [(moment.tz_localize(None) - MONDAY).days for moment in (result.date, result.end)] == [101, 144]
    assert result.findings["shape"].eq("abrupt").all()


def test_large_change_over_several_days_is_found():
    result = wb.compare(build_daily_sessions([0.7] * 10 + [*np.linspace(0.7, 0.3, 6)] + [0.3] * 12, 2_000))
    assert 14 <= result.date.day <= 20 and result.findings["shape"].ne("abrupt").all()


def test_outage_is_found_during_trend():
    rates = np.where(np.arange(40) == 9, 0.05, np.linspace(0.7, 0.4, 40))
    assert "on 2024-03-13" in set(wb.compare(build_daily_sessions(rates, 2_000)).findings["group"])


def test_drift_and_trend_are_not_called_abrupt():
    for seed in range(4):
        assert not run_drifting_shop("0.5, 28 days", seed)["searched, abrupt"]
        assert not SITES["a linear trend from 85% to 60%"](seed)["called abrupt"]


@pytest.mark.parametrize("zone", ["Asia/Tokyo", "+09:00"])
def test_days_begin_at_local_midnight(zone):
    sessions = build_daily_sessions([0.7] * 7 + [0.3] * 7)
    details = sessions.details.assign(start=sessions.details["start"] - pd.Timedelta("9h"))
    sessions = replace(sessions, details=details, recipe=sessions.recipe | {"timezone": zone})
    expected = pd.Timestamp("2024-03-10 15:00")
    assert wb.compare(sessions).date == expected.tz_localize("UTC")
    assert (
        wb.compare(sessions, "2024-03-11").groups["from 2024-03-11"] == (details["start"] >= expected).sum()
    )


def test_no_change_states_detectable_difference():
    result = wb.compare(build_shop())
    assert result.date is None and result.findings.empty
    assert "No significant difference" in result._repr_html_()
    assert "“reached order”" in result.verdict and "about 80%" in result.verdict


def test_short_log_is_split_at_given_time_but_not_searched():
    sessions = build_daily_sessions([0.7, 0.2])
    assert "too few" in wb.compare(sessions).verdict
    result = wb.compare(sessions, "2024-03-04 23:00")
    assert len(result.findings) and "too few complete days" in result.verdict
    with pytest.raises(ValueError, match="needs several days"):
        wb.compare(build_daily_sessions([0.5]))
