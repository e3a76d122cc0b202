import re

import mpmath
import pytest
import sympy as sp
from sympy import stats

from symglm import Distribution, InputError, psi_prior
from symglm.algebra.build import expression
from symglm.algebra.functions import x
from symglm.inputs.from_stats import components_of
from symglm.model.components import Atom, Gaussian


def moment(part, order):
    if isinstance(part, Atom):
        return part.value**order
    if isinstance(part, Gaussian):
        return [1, part.mean, part.mean**2 + part.variance][order]
    shape = part.shape
    ends = [max(shape.low, -80), *([0] if shape.low < 0 < shape.high else []), min(shape.high, 80)]

    def integral(factor):
        return sum(sp.Integral(factor * shape.density, (x, *ends[i : i + 2])).evalf(8) for i in range(len(ends) - 1))

    return integral((part.location + part.scale * x) ** order) / (1 if shape.normalized else integral(1))


@pytest.mark.parametrize(
    ("law", "mean", "second"),
    [
        ("normal()", 0, 1),
        ("Normal(3, std=2)", 3, 13),
        ("rademacher", 0, 1),
        ("bernoulli(p=0.8)", 0.8, 0.8),
        ("discrete({-1: 1/4, 0: 1/2, 2: 1/4})", 0.25, 1.25),
        ("gauss_bernoulli(p=0.3, var=2)", 0, 0.6),
        ("uniform(low=-1, high=3)", 1, 7 / 3),
        ("laplace(scale=2, mean=1)", 1, 9),
        ("exponential(rate=4)", 1 / 4, 1 / 8),
        ("logistic(scale=1, mean=1)", 1, 1 + sp.pi**2 / 3),
        ("mixture((1/4, normal(mean=2)), (3/4, -1))", -0.25, 2),
        ("mixture((1/2, sqrt(4)), (1/2, GaussBernoulli(0.5)))", 1, 2.25),
        ("density(x, 0, 1)", 2 / 3, 1 / 2),
        (stats.Normal("X", 3, 2), 3, 13),
        (stats.Die("X"), 3.5, 91 / 6),
        (stats.Beta("X", 2, 3), 0.4, 0.2),
        (stats.Binomial("X", 4, 0.3), 1.2, 2.28),
        (stats.Bernoulli("X", 0.7, 1.1, -2.2), 0.11, 2.299),
        (stats.BetaBinomial("X", 2, 0.5, 1.5), 0.5, 0.75),
        (stats.Beta("X", 2.5, 1.5), 0.625, 0.4375),
    ],
    ids=str,
)
def test_moments(law, mean, second):
    parts = Distribution(law).components
    found = [float(sum(part.weight * moment(part, order) for part in parts)) for order in range(3)]
    assert found == pytest.approx([1, mean, float(second)], rel=1e-6)


@pytest.mark.parametrize(
    ("law", "cause"),
    [
        ("normal(0, 1)", "ambiguous"),
        ("normal(var=1, std=1)", "not both"),
        ("normal(var=1, var=2)", "twice"),
        ("normal(var=-1)", "variance is negative"),
        ("gaussian()", "Did you mean 'normal'"),
        ("spike_and_slab(0.2)", "Did you mean 'gauss_bernoulli'"),
        ("logistic(z)", "sigmoid(z)"),
        ("mixture((0.5, norml()), (0.5, 0))", "Did you mean 'normal'"),
        ("bernouli(0.2)", "Did you mean 'bernoulli'"),
        ("bernoulli(p=1.2)", "probability is negative"),
        ("bernoulli(p=0,3)", "Decimals take a point"),
        ("bernoulli(p=z)", "negative at z"),
        ("discrete({1: 0.33, 2: 0.33, 3: 0.33})", "sum to 0.99"),
        ("discrete({1: 0.5, 2: 0.50000000000000000001})", "sum to 1 + 1.0e-20"),
        ("discrete({1: 0.5, 1.0: 0.5})", "listed twice"),
        ("discrete({1: Phi(z), -1: Phi(z)})", "sum to 2*Phi(z)"),
        ("uniform(low=1, high=0)", "negative"),
        ("exponential(rate=0)", "positive"),
        ("0.5*normal() + 0.5*rademacher", "mixture("),
        ("density(exp(-y**2))", "formula in x"),
        ("density(x)", "negative at x"),
        ("density(exp(-x))", "no finite integral"),
        ("density(1/(1 + x**2))", "no second moment"),
        ("density(0)", "zero everywhere"),
        (stats.Cauchy("X", 0, 1), "no second moment"),
        (stats.Geometric("X", 0.5), "neither finite"),
        (stats.Die("X", sp.Symbol("n")), "number of values"),
        (stats.Binomial("X", 10**5, 0.3), "limited to 1000"),
        (0.5, "Expected a distribution"),
    ],
    ids=str,
)
def test_refuses(law, cause):
    with pytest.raises(InputError, match=re.escape(cause)):
        Distribution(law)


@pytest.mark.parametrize(
    ("variable", "second"),
    [
        (stats.Frechet("X", 5, 1, -1), sp.gamma(0.6) - 2 * sp.gamma(0.8) + 1),
        (stats.Kumaraswamy("X", 2, 3), 0.25),
    ],
    ids=["Frechet", "Kumaraswamy"],
)
def test_a_support_that_sympy_gets_wrong(variable, second):
    assert float(psi_prior(variable, 0, digits=6).rho_out) == pytest.approx(float(second), rel=2e-6)


def continuous_families():
    found = vars(stats.crv_types).values()
    families = [
        each for each in found if isinstance(each, type) and each.__name__.removesuffix("Distribution") in stats.__all__
    ]
    return [
        family
        for family in families
        if issubclass(family, stats.crv.SingleContinuousDistribution) and "pdf" not in family._argnames
    ]


@pytest.mark.slow
@pytest.mark.parametrize("family", continuous_families(), ids=lambda family: family.__name__)
def test_the_support_that_is_read_holds_all_the_mass(family):
    arguments = {"Triangular": (4, 6, 5), "Gumbel": (4, 5, False)}.get(
        family.__name__.removesuffix("Distribution"), (4, 5, 6, 7)
    )
    law = family(*arguments[: len(family._argnames)])
    try:
        (part,) = components_of(stats.crv.SingleContinuousPSpace(sp.Symbol("X"), law).value)
    except InputError as error:
        assert "cannot contain Sum" in str(error)
        return
    if getattr(part, "shape", None) and not part.shape.normalized:
        shape = part.shape.mapped(expression)
        inner = [point for point in (-30, 0, 1, 4, 5, 6, 10, 30, 200) if shape.low < point < shape.high]
        ends = [
            -200 if shape.low.is_infinite else shape.low,
            *inner,
            shape.high if inner[-1:] != [200] or "Gompertz" not in family.__name__ else 201,
        ]
        mass = mpmath.quad(sp.lambdify(x, law.pdf(x), "mpmath"), [float(end) for end in ends])
        assert mass == pytest.approx(1, abs=0.1 if "Cauchy" in family.__name__ else 1e-5)
