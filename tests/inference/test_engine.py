import os
import subprocess
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import arviz as az
import numpy as np
import pytest
import xarray as xr
from scipy import stats
from scipy.signal import lfilter

import latentzoo as lz
from latentzoo.compiler.jit import kernel
from latentzoo.core.density import Density
from latentzoo.core.records import Quantity, Target
from latentzoo.inference import engine
from latentzoo.inference.convergence import Convergence
from latentzoo.numerics import marginals
from latentzoo.numerics.mixing import chain_diagnostics, r_hat_and_ess
from latentzoo.numerics.whitening import Whitening
from latentzoo.priors import Parameter

TAIL_SHARES = np.array([0.01, 0.05, 0.95, 0.99])


class Place(NamedTuple):
    x: np.ndarray


class Bumps(NamedTuple):
    centers: np.ndarray
    log_weights: np.ndarray


@kernel
def bumps(at, data):
    x = at.x[0]
    density = slope = 0.0
    for center, log_weight in zip(data.centers, data.log_weights):
        own = np.exp(log_weight - (x - center) ** 2 / 2)
        density, slope = density + own, slope - own * (x - center)
    return np.log(density), Place(np.full(1, slope / density))


@dataclass
class Toy:
    """The part of the protocol that the engine uses: x ~ Normal(0, 100) times a mixture of unit normals."""

    centers: list
    log_weights: list

    def design(self, data, rng):
        return None

    def target(self, design, data, rng):
        packed = Bumps(np.array(self.centers), np.array(self.log_weights))
        return Target(
            [Parameter("x", lz.Prior("Normal", sigma=100))],
            lambda p: Place(np.ravel(p["x"])),
            bumps,
            packed,
            [{"x": c + 0.3} for c in self.centers],
        )

    def parts(self, design):
        return [(self, design)]

    def revise(self, *arguments):
        return None

    def complete(self, design, data, draws, rng):
        return draws

    def quantities(self, design, data, draws):
        return {"x": Quantity(draws["x"])}


@pytest.mark.parametrize("method", ["nuts", "laplace"])
def test_a_known_posterior_is_recovered(method):
    x = engine.run(Toy([3.0], [0.0]), None, engine.Settings(1, method=method)).result.values("x")
    assert (x.mean(), x.std()) == pytest.approx((3, 1), abs=0.08)


@pytest.mark.parametrize(("log_weight", "is_rival"), [(-1.0, True), (-8.0, False)])
def test_a_rival_mode_is_reported_if_it_has_mass(log_weight, is_rival):
    run = engine.run(Toy([0.0, 20.0], [0.0, log_weight]), None, engine.Settings(1))
    assert run.findings[1].ok != is_rival


class Awkward(Toy):
    """Independent parameters with the given priors, or a funnel. The bump is at a parameter of its own."""

    def __init__(self, *parameters, log_factor=lambda p: 0.0):
        super().__init__([0.0], [0.0])
        self.others, self.log_factor = parameters, log_factor

    def target(self, design, data, rng):
        plain = super().target(design, data, rng)
        start = plain.starts[0] | {p.name: np.ones(p.shape) for p in self.others}
        return replace(plain, parameters=[*plain.parameters, *self.others], starts=[start], log_factor=self.log_factor)

    def quantities(self, design, data, draws):
        return {"y": Quantity(draws["y"])}


def tail_shares(model, law):
    """Of the draws beyond the law's 1% and 5% points at either end, with their Monte Carlo errors."""
    run = engine.run(model, None, engine.Settings(1, draws=20_000))
    beyond = [1.0 * (law.cdf(run.result.posterior["y"].to_numpy()) < share) for share in TAIL_SHARES]
    return np.mean(beyond, axis=(1, 2)), np.array([float(az.mcse(own)) for own in beyond]), run


@pytest.mark.parametrize(
    ("prior", "law"),
    [(lz.Prior("Gamma", alpha=0.7, beta=1), stats.gamma(0.7)), (lz.Prior("StudentT", nu=3, sigma=1), stats.t(3))],
    ids=["skewed", "heavy-tailed"],
)
def test_split_hmc_has_the_tails_of_the_law_and_of_nuts(prior, law, monkeypatch):
    model = Awkward(Parameter("y", prior))
    shares, error, run = tail_shares(model, law)
    assert "tree_depth" not in run.statistics
    monkeypatch.setattr(engine._Engine, "_split", lambda *_: None)
    theirs, their_error, run = tail_shares(model, law)
    assert "tree_depth" in run.statistics
    assert np.all(abs(shares - TAIL_SHARES) < 4 * error)
    assert np.all(abs(shares - theirs) < 4 * np.hypot(error, their_error))


def test_refined_steps_reach_the_neck_of_a_funnel():
    def funnel(p):
        return -(p["within"] ** 2).sum() * np.exp(-2 * p["y"]) / 2 - 2 * p["y"]

    model = Awkward(
        Parameter("y", lz.Prior("Normal", sigma=1)), Parameter("within", None, {"k": range(2)}), log_factor=funnel
    )
    shares, error, run = tail_shares(model, stats.norm())
    assert np.unique(run.statistics["step_size"]).size > 2
    assert np.all(abs(shares - TAIL_SHARES) < 4 * error)


def test_marginal_maps_take_out_skew():
    draws = np.log(np.random.default_rng(1).exponential(size=(4000, 2)))
    mapped = marginals.undo(marginals.fitted(draws, np.array([True, False])), draws)
    assert stats.skew(draws[:, 0]) < -1
    assert abs(stats.skew(mapped[:, 0])) < 0.4
    np.testing.assert_allclose(mapped[:, 1], draws[:, 1])


def test_a_short_run_is_extended_until_it_converges(monkeypatch):
    monkeypatch.setattr(engine, "SHORT_DRAWS", 50)
    run = engine.run(Toy([0.0], [0.0]), None, engine.Settings(1))
    assert run.converged
    assert run.result.posterior.sizes["draw"] > 50


def test_a_run_that_stays_short_warns_and_marks_its_results(fitted, tmp_path):
    survey, _ = fitted("ideal-point")
    with pytest.warns(lz.ConvergenceWarning, match="NOT converge"):
        fit = lz.fit(survey.model, survey.data, seed=1, draws=20)
    fit.save(tmp_path / "fit.nc")
    fit.report(tmp_path / "report.html")
    assert set(lz.load(tmp_path / "fit.nc").summary()["warning"]) == {"not converged"}
    assert "has not converged" in (tmp_path / "report.html").read_text("utf-8")


def test_progress_goes_to_stderr_and_only_on_request(capsys):
    engine.run(Toy([0.0], [0.0]), None, engine.Settings(1))
    assert capsys.readouterr() == ("", "")
    engine.run(Toy([0.0], [0.0]), None, engine.Settings(1, progress=True))
    out, err = capsys.readouterr()
    assert not out
    assert "Sampling 4 x 500" in err


def test_compiled_and_plain_whitening_agree(fitted, collapsed):
    survey, _ = fitted("ideal-point")
    target, rng = collapsed(survey.model, survey.data)[-1], np.random.default_rng(1)
    density = Density(target)
    center = density.flatten(target.starts[0])
    linear = Whitening.from_covariance(center, 0.01 * (np.eye(5) + 0.5))._replace(scale=np.array([0.5, 0.2]))
    whitening = linear._replace(maps=marginals.fitted(center[:4] + rng.exponential(0.1, (500, 4)), np.ones(4, bool)))
    whitened, z, steps = density.whitened(whitening), rng.normal(size=density.size), 1e-5 * np.eye(density.size)
    jacobian = (whitening.theta(z + steps) - whitening.theta(z - steps)) / 2e-5
    expected = density(whitening.theta(z))[0] + np.linalg.slogdet(jacobian)[1] - linear.log_volume()
    assert whitened(z)[0] == pytest.approx(expected, abs=1e-5)
    slopes = [(whitened(z + step)[0] - whitened(z - step)[0]) / 2e-5 for step in steps]
    np.testing.assert_allclose(whitened(z)[1], slopes, rtol=1e-4, atol=1e-4)
    np.testing.assert_allclose(whitening.z(whitening.theta(z)), z, atol=1e-3)


def test_a_later_process_fits_from_the_cache_without_pymc(fitted):
    fitted("ideal-point")
    code = (
        "import sys, latentzoo as lz; s = lz.simulate('ideal-point', n=90, items=4, seed=1); lz.fit(s.model, "
        "s.data, seed=1); print('pymc' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "False\n"


def test_r_hat_and_ess_match_arviz():
    draws = np.random.default_rng(1).normal(size=(4, 4, 500))
    draws[1], draws[2] = lfilter([1], [1, -0.9], draws[1]), lfilter([1], [1, 0.4], draws[2])
    draws[3, 0] += 1
    posterior = xr.Dataset({"x": (("chain", "draw", "k"), draws.transpose(1, 2, 0))})
    expected = [az.rhat(posterior), az.ess(posterior), az.ess(posterior, method="tail", prob=(0.05, 0.95))]
    np.testing.assert_allclose(chain_diagnostics(posterior)["x"], [each["x"] for each in expected], rtol=1e-3)


@pytest.mark.parametrize(("size", "r_hat", "ok"), [(500, 1.015, True), (500, 1.03, False), (20, 1.015, False)])
def test_chance_is_allowed_for_only_among_many_values(size, r_hat, ok):
    values = np.tile([[1.0], [1000], [1000]], size)
    values[0, :3] = r_hat
    assert Convergence(xr.Dataset({"x": (("diagnostic", "k"), values)}), 0).ok == ok


def test_two_fits_at_once_share_an_empty_cache_and_leave_the_package_alone(tmp_path):
    code = "import test_engine as t; print(t.engine.run(t.Toy([3.0], [0.0]), None, t.engine.Settings(1)).converged)"
    settings = {"cwd": Path(__file__).parent, "env": os.environ | {"LATENTZOO_CACHE": str(tmp_path)}, "text": True}
    both = [subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE, **settings) for _ in range(2)]
    assert [process.communicate()[0] for process in both] == ["True\n"] * 2
    assert subprocess.check_output([sys.executable, "-c", code], **settings) == "True\n"
    assert list(tmp_path.glob("*.nbc"))
    assert not list(Path(lz.__file__).parent.rglob("*.nb[ci]"))


def test_tied_draws_have_the_diagnostics_that_arviz_gives_them():
    draws = np.random.default_rng(1).poisson(0.7, (4, 500)).astype(float)
    r_hat, bulk, _ = r_hat_and_ess(draws[None])[:, 0]
    assert (r_hat, bulk) == pytest.approx((float(az.rhat(draws)), float(az.ess(draws))), rel=0.01)


def test_a_revised_design_is_fitted_afresh_and_kept():
    class Moving(Toy):
        """Its design is where its bump lies, and asks to move on until the draws are past 20."""

        def design(self, data, rng):
            return 0.0

        def target(self, design, data, rng):
            return Toy([design], [0.0]).target(design, data, rng)

        def revise(self, design, data, draws, margin):
            return design + 12 if draws["x"].mean() < 20 else None

    result = engine.run(Moving([], []), None, engine.Settings(seed=1)).result
    assert result.design == 24
    assert result.draws["x"].mean() == pytest.approx(24, abs=0.1)
