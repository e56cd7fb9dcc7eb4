import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import workbench as wb
from tests import planted

STORED = Path(__file__).parent / "version-1"


@pytest.fixture(scope="module")
def sessions():
    return planted.make_mixture().sample(300, 8)


@pytest.mark.parametrize("end_state", [False, True])
@pytest.mark.parametrize(
    "settings", [{}, {"order": 3}, {"order": 2, "content_weight": 3}, {"ignored_categories": ["a"]}]
)
def test_mixture_round_trip(sessions, tmp_path, end_state, settings):
    model = wb.MarkovMixture(3, end_state=end_state, prior_strength=3, random_state=np.int64(4), **settings)
    model.fit(replace(sessions, recipe={"timeout": "5min"}))
    loaded = wb.load_model(wb.save_model(model, tmp_path / "model.json"))
    assert vars(model).keys() - {"equilibrium_", "shares_"} <= vars(loaded).keys()
    pd.testing.assert_frame_equal(wb.session_labels(loaded, sessions), wb.session_labels(model, sessions))
    assert (loaded.prior_strength, loaded.random_state, loaded.history_) == (3, 4, model.history_)
    assert loaded.recipe_ == {"timeout": "5min"} and loaded.sizes_.equals(model.sizes_)
    assert loaded.bic(sessions) == pytest.approx(model.bic(sessions), rel=1e-12)
    assert loaded.sample(9).to_lists() == model.sample(9).to_lists()


@pytest.mark.parametrize("n_profiles", [1, 3])
def test_profiles_round_trip(sessions, tmp_path, n_profiles):
    counts = sessions.counts().assign(rare=0)
    model = wb.CosineFCM(n_profiles, m=1.4).fit(wb.filter_users(counts))
    loaded = wb.load_model(wb.save_model(model, tmp_path / "model.json"))
    assert vars(model).keys() - {"equilibrium_", "shares_"} <= vars(loaded).keys()
    later = counts.assign(rare=1)
    pd.testing.assert_frame_equal(wb.visitor_profiles(loaded, later), wb.visitor_profiles(model, later))
    np.testing.assert_equal((loaded.objective_, loaded.xie_beni_), (model.objective_, model.xie_beni_))


def test_version_1_files_load(tmp_path):
    model = wb.load_model(STORED / "markov.json")
    stored = json.loads((STORED / "markov.json").read_text())["parameters"]
    (w, start, step, leave) = (
        np.array(stored[key]) for key in ("weights", "initial", "transitions", "leaving")
    )
    expected = np.sum(w * start[:, 0] * (1 - leave[:, 0]) * step[:, 0, 1] * leave[:, 1])
    assert model.score_samples(wb.Sessions.from_lists([["news", "shop"]]))[0] == pytest.approx(
        np.log(expected)
    )
    assert (model.prior_strength, model.converged_, model.source_) == (2, True, "simulated example")
    # What the release that wrote the file gives.
    test_sessions = wb.Sessions.from_lists([["news", "shop"], ["shop"] * 3])
    release_bic = 23.29041498059564  # -2 ln p + 11 free parameters x ln 2
    assert -2 * model.score_samples(test_sessions).sum() + 11 * np.log(2) == pytest.approx(
        release_bic, rel=1e-12
    )
    assert model.names_.tolist() == ["1 · news, shop", "2 · shop, news"]
    reloaded = wb.load_model(wb.save_model(model, tmp_path / "again.json"))
    pd.testing.assert_frame_equal(
        wb.session_labels(reloaded, test_sessions), wb.session_labels(model, test_sessions)
    )
    profiles = wb.load_model(STORED / "profiles.json")
    assert profiles.m == 1.3
    assert profiles.predict(pd.DataFrame({"shop": [1, 9], "news": [9, 1]})).tolist() == [1, 2]


def test_version_2_files_give_released_scores():
    sessions = wb.Sessions.from_lists([["news", "shop", "help", "news"], ["shop"] * 3])
    model = wb.load_model(STORED.with_name("version-2") / "markov.json")
    np.testing.assert_allclose(
        model.score_samples(sessions), [-7.376541395259028, -3.2779837541734196], 1e-12
    )
    np.testing.assert_allclose(
        model.predict_proba(sessions)[1], [0.09277785512906284, 0.9963721128036753], 1e-12
    )
    assert model.names_.tolist() == ["1 · shop, help", "2 · news"]
    profiles = wb.load_model(STORED.with_name("version-2") / "profiles.json")
    memberships = profiles.predict_proba(sessions.counts())[1]
    np.testing.assert_allclose(memberships, [0.0004585452768564508, 0.999854643917151], 1e-10)


def test_warm_started_models_round_trip(sessions, tmp_path):
    for estimator, data in (wb.MarkovMixture, sessions), (wb.CosineFCM, sessions.counts()):
        model = estimator(3, init=estimator(3).fit(data)).fit(data)
        loaded = wb.load_model(wb.save_model(model, tmp_path / "model.json"))
        assert loaded.init.score(data) == pytest.approx(model.init.score(data))
        assert loaded.fit(data).score(data) == pytest.approx(model.score(data))


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda text: text[:200], "not a complete model"),
        (lambda text: "[1]", "not a complete model"),
        (lambda text: text.replace('"version": 1', '"version": 4'), "Upgrade"),
        (lambda text: text.replace('"weights": [0.', '"weights": [-0.'), "probabilities"),
        (lambda text: text.replace("webusage", "other"), "its format is"),
    ],
)
def test_corrupt_file_raises_value_error(tmp_path, corrupt, message):
    (tmp_path / "model.json").write_text(corrupt((STORED / "markov.json").read_text()))
    with pytest.raises(ValueError, match=message):
        wb.load_model(tmp_path / "model.json")


def test_unfitted_model_raises_value_error(tmp_path):
    with pytest.raises(ValueError, match="fitted"):
        wb.save_model(wb.MarkovMixture(), tmp_path / "model.json")


def test_saved_model_scores_new_log(tmp_path):
    earlier, later = (
        wb.sessionize(wb.read_log(wb.example_log(tmp_path / f"{n}.log", 400, n))) for n in (1, 2)
    )
    model = wb.load_model(wb.save_model(wb.MarkovMixture(5).fit(earlier), tmp_path / "model.json"))
    later = later.limited_to(model.categories_)
    assert model.bits_per_view(later) < wb.MarkovMixture(1).fit(later).bits_per_view(later)
    saved = (tmp_path / "model.json").read_text()
    assert not any(visitor.split()[0] in saved for visitor in earlier.details["visitor"])
