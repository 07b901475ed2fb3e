"""How measurements scatter around the steady state.

`link`, `log_density`, `score` and `gain` use only arithmetic and the `math` namespace, so they
serve both NumPy and PyTensor. `holding` and `draw` are for NumPy.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, ClassVar

import numpy as np
from scipy import special

from pathflow_bayes.errors import unknown

NUMPY = SimpleNamespace(
    **{name: getattr(np, name) for name in ("exp", "log", "sqrt", "abs", "where", "clip")},
    **{"floor": np.floor, "ceil": np.ceil, "gammaln": special.gammaln, "erfc": special.erfc},
)

# A likelihood's parameters by name, with "total" where that is given. Intensities also have
# "cofactor", the level at which additive and multiplicative noise are equal, and "offset".
type Noise = Mapping[str, Any]
type Response = Callable[[Any, Any], Any]


@dataclass(frozen=True)
class Likelihood:
    """The base of the three likelihoods.

    `location` is the steady state on the scale of `link`. `variance`, on the same scale, is what
    noise in the parents adds.
    """

    # Whether "noise" is an amount, not a share of the level, where the total is given.
    noise_has_units: ClassVar[bool] = False

    def parameters(self, total_given: bool) -> tuple[str, ...]:
        """The names of the parameters that are estimated."""
        return ("noise",) if total_given else ("noise", "cofactor")

    def link(self, level: Any, noise: Noise, math: Any) -> Any:
        """The scale on which the noise is centred."""
        return level

    def log_density(self, y: Any, location: Any, variance: Any, noise: Noise, math: Any) -> Any:
        """The log density of a value in the instrument's units."""
        raise NotImplementedError

    def score(self, y: Any, location: Any, variance: Any, noise: Noise, math: Any) -> Any:
        """The standard normal value with the same tail probability as `y`."""
        raise NotImplementedError

    def holding(self, score: Any, noise: Noise) -> Response:
        """The inverse of `score`: a cell's value at any location and variance, with its noise."""
        raise NotImplementedError

    def residual(self, y: Any, location: Any, variance: Any, noise: Noise) -> Any:
        """A cell's own noise, in whatever form `keeping` inverts most cheaply."""
        return self.score(y, location, variance, noise, NUMPY)

    def keeping(self, residual: Any, noise: Noise) -> Response:
        """The inverse of `residual`, as `holding` is of `score`."""
        return self.holding(residual, noise)

    def gain(self, y: Any, location: Any, noise: Noise, math: Any) -> Any:
        """dy / dlocation for a cell that keeps its noise, as a feedback loop's Jacobian needs."""
        raise NotImplementedError

    def draw(self, rng: np.random.Generator, location: Any, variance: Any, noise: Noise) -> Any:
        """One value for each location."""
        return self.holding(rng.standard_normal(np.shape(location)), noise)(location, variance)


@dataclass(frozen=True)
class StudentT(Likelihood):
    """Fat-tailed noise: on the linear scale for amounts, on an arcsinh scale for intensities.

    `nu` fixes the degrees of freedom, which are otherwise estimated. Intensities also have an
    "asymmetry": how much wider the upper tail is than the lower. The steady state is the median.
    """

    nu: float | None = None
    noise_has_units = True

    def __post_init__(self) -> None:
        if self.nu is not None and not 2 <= self.nu <= 1e6:
            raise ValueError(f"StudentT: nu={self.nu!r} must lie between 2 and 1e6.")

    def parameters(self, total_given: bool) -> tuple[str, ...]:
        own = ("nu",) * (not self.nu) + ("asymmetry",) * (not total_given)
        return super().parameters(total_given) + own

    def link(self, level: Any, noise: Noise, math: Any) -> Any:
        if "cofactor" not in noise:
            return level
        # arcsinh(level / cofactor) up to a constant.
        return math.log(level + math.sqrt(level**2 + noise["cofactor"] ** 2))

    def _squared_scale(self, variance: Any, noise: Noise) -> Any:
        # The t that best fits a Gaussian has a smaller scale than that Gaussian's sd.
        nu = self.nu or noise["nu"]
        return noise["noise"] ** 2 + variance * (nu / (nu + 2))

    def _lean(self, noise: Noise) -> Any:
        return 2 / (1 + noise.get("asymmetry", 1.0)) - 1

    def _standard(
        self, y: Any, location: Any, variance: Any, noise: Noise, math: Any
    ) -> tuple[Any, Any]:
        """The value as a standard t variable, and the slope of that in the linked value."""
        precision = 1 / math.sqrt(self._squared_scale(variance, noise))
        residual = (self.link(y, noise, math) - location) * precision
        if "asymmetry" not in noise:
            return residual, precision
        lean, size = self._lean(noise), math.sqrt(1 + residual**2)
        return residual + lean * (size - 1), precision * (1 + lean * residual / size)

    def log_density(self, y: Any, location: Any, variance: Any, noise: Noise, math: Any) -> Any:
        nu = self.nu or noise["nu"]
        t, slope = self._standard(y, location, variance, noise, math)
        return (
            (math.gammaln((nu + 1) / 2) - math.gammaln(nu / 2) - 0.5 * math.log(nu * np.pi))
            + math.log(slope / self.gain(y, location, noise, math))
            - (nu + 1) / 2 * math.log(1 + t**2 / nu)
        )

    def score(self, y: Any, location: Any, variance: Any, noise: Noise, math: Any) -> Any:
        # Hill's (1970) expansion: unlike the incomplete beta function, it has a cheap gradient.
        nu = self.nu or noise["nu"]
        t, _ = self._standard(y, location, variance, noise, math)
        excess = t**2 / nu + 1e-8
        w, b = (nu - 0.5) * math.log(1 + excess), 48 * (nu - 0.5) ** 2
        series = (((-0.4 * w - 3.3) * w - 24) * w - 85.5) / (0.8 * w**2 + 100 + b) + w + 3
        return t * math.sqrt(w / (nu * excess)) * (1 + series / b)

    def holding(self, score: Any, noise: Noise) -> Response:
        t = -np.sign(score) * special.stdtrit(self.nu or noise["nu"], special.ndtr(-np.abs(score)))
        return self.keeping(t, noise)

    def residual(self, y: Any, location: Any, variance: Any, noise: Noise) -> Any:
        return self._standard(y, location, variance, noise, NUMPY)[0]

    def keeping(self, residual: Any, noise: Noise) -> Response:
        lean = self._lean(noise)
        moved, room = residual + lean, 1 - lean**2
        residual = (moved - lean * np.sqrt(moved**2 + room)) / room

        def value(location: Any, variance: Any) -> Any:
            linked = location + residual * np.sqrt(self._squared_scale(variance, noise))
            if "cofactor" not in noise:
                return linked
            return noise["cofactor"] * np.sinh(np.clip(linked - np.log(noise["cofactor"]), -99, 99))

        return value

    def draw(self, rng: np.random.Generator, location: Any, variance: Any, noise: Noise) -> Any:
        # Far faster than inverting the distribution function.
        t = rng.standard_t(self.nu or noise["nu"], np.shape(location))
        return self.keeping(t, noise)(location, variance)

    def gain(self, y: Any, location: Any, noise: Noise, math: Any) -> Any:
        return math.sqrt(y**2 + noise["cofactor"] ** 2) if "cofactor" in noise else 1.0


@dataclass(frozen=True)
class Gamma(Likelihood):
    """Noise that grows with the mean.

    On intensities the Gamma starts below zero, by four times the additive noise and past the
    lowest value, so that it has room for negative values while its mean stays the steady state.
    """

    def _form(self, location: Any, variance: Any, noise: Noise) -> tuple[Any, Any, Any]:
        additive = noise["noise"] * noise.get("cofactor", 0.0)
        shift = 4 * additive + noise.get("offset", 0.0)
        mean = location + shift + 1e-100
        return shift, mean, mean**2 / ((noise["noise"] * location) ** 2 + additive**2 + variance)

    def log_density(self, y: Any, location: Any, variance: Any, noise: Noise, math: Any) -> Any:
        shift, mean, shape = self._form(location, variance, noise)
        above = math.clip(y + shift, 1e-100, np.inf)
        scaled = shape * above / mean
        return shape * math.log(scaled) - scaled - math.gammaln(shape) - math.log(above)

    def score(self, y: Any, location: Any, variance: Any, noise: Noise, math: Any) -> Any:
        # The signed root of the deviance with its first correction, whose limit at the mean is
        # 1/3. The incomplete gamma function has no cheap gradient in the shape.
        shift, mean, shape = self._form(location, variance, noise)
        relative = math.clip((y + shift) / mean, 1e-100, np.inf)
        near = math.abs(relative - 1) < 1e-3
        safe = math.where(near, 2.0, relative)
        bend = math.sqrt(2 * (safe - 1 - math.log(safe))) / math.abs(safe - 1)
        root = (relative - 1) * math.where(near, 1 - (relative - 1) / 3, bend)
        correction = math.where(near, 1 / 3, -math.log(bend) / (bend * (safe - 1)))
        return math.sqrt(shape) * root + correction / math.sqrt(shape)

    def holding(self, score: Any, noise: Noise) -> Response:
        def value(location: Any, variance: Any) -> Any:
            shift, mean, shape = self._form(location, variance, noise)
            tail = np.clip(special.ndtr(score), 1e-300, 1 - 1e-16)
            return special.gammaincinv(shape, tail) * mean / shape - shift

        return value

    def gain(self, y: Any, location: Any, noise: Noise, math: Any) -> Any:
        # Exact for a pure Gamma. With additive noise it holds the standardised residual fixed.
        return 1 + (y - location) * location / (location**2 + noise.get("cofactor", 0.0) ** 2)


@dataclass(frozen=True)
class Binomial(Likelihood):
    """Y of M molecules are active. `overdispersed` makes it a beta-binomial.

    A value between two counts gets the straight line between their probabilities. That is a
    proper density with the binomial's mean, and at whole numbers it is the binomial.
    """

    overdispersed: bool = False

    def parameters(self, total_given: bool) -> tuple[str, ...]:
        return ("overdispersion",) if self.overdispersed else ()

    def _form(self, location: Any, variance: Any, noise: Noise, math: Any) -> tuple[Any, Any, Any]:
        """The trials, their success probability, and the correlation between two of them."""
        total = noise["total"]
        p = math.clip(location / total, 1e-12, 1 - 1e-12)
        from_parents = variance / (total**2 * p * (1 - p))
        correlation = math.clip(noise.get("overdispersion", 0.0) + from_parents, 0.0, 0.999)
        # A total that is not whole is counted in slightly smaller units.
        return math.ceil(total), p, correlation + 1e-7

    def log_density(self, y: Any, location: Any, variance: Any, noise: Noise, math: Any) -> Any:
        n, p, correlation = self._form(location, variance, noise, math)
        count = y * (n / noise["total"])
        k = math.clip(math.floor(count), 0, n - 1)
        ways = math.gammaln(n + 1) - math.gammaln(k + 1) - math.gammaln(n - k + 1)
        if not self.overdispersed and isinstance(variance, float) and variance == 0:
            at_k, odds = k * math.log(p) + (n - k) * math.log(1 - p), p / (1 - p)
        else:
            size = 1 / correlation - 1
            a, b = p * size, (1 - p) * size
            at_k = (math.gammaln(k + a) - math.gammaln(a)) - (
                math.gammaln(n + size) - math.gammaln(size)
            )
            at_k += math.gammaln(n - k + b) - math.gammaln(b)
            odds = (k + a) / (n - k - 1 + b)
        between = (1 - (count - k)) + (count - k) * (n - k) / (k + 1) * odds
        return ways + math.log(n / noise["total"]) + at_k + math.log(between)

    def _like_beta(self, location: Any, variance: Any, noise: Noise) -> tuple[Any, Any, Any]:
        """The Beta over counts from -1/2 to n + 1/2 that has the same mean and variance."""
        n, p, correlation = self._form(location, variance, noise, NUMPY)
        mean = (n * p + 0.5) / (n + 1)
        spread = n * p * (1 - p) * (1 + (n - 1) * correlation) / (n + 1) ** 2
        size = mean * (1 - mean) / spread - 1
        return n, mean * size, (1 - mean) * size

    def score(self, y: Any, location: Any, variance: Any, noise: Noise, math: Any) -> Any:
        n, a, b = self._like_beta(location, variance, noise)
        tail = special.betainc(a, b, (y * n / noise["total"] + 0.5) / (n + 1))
        return special.ndtri(np.clip(tail, 1e-16, 1 - 1e-16))

    def holding(self, score: Any, noise: Noise) -> Response:
        def value(location: Any, variance: Any) -> Any:
            n, a, b = self._like_beta(location, variance, noise)
            count = special.betaincinv(a, b, special.ndtr(score)) * (n + 1) - 0.5
            return count * noise["total"] / n

        return value

    def draw(self, rng: np.random.Generator, location: Any, variance: Any, noise: Noise) -> Any:
        n, p, correlation = self._form(location, variance, noise, NUMPY)
        size = 1 / correlation - 1
        counts = rng.binomial(np.asarray(n, np.int64), rng.beta(p * size, (1 - p) * size))
        return counts * (noise["total"] / n)


BY_NAME: dict[str, Likelihood] = {
    "student_t": StudentT(),
    "gamma": Gamma(),
    "binomial": Binomial(),
    "beta_binomial": Binomial(overdispersed=True),
}
KINDS = {kind.__name__: kind for kind in (StudentT, Gamma, Binomial)}


def as_likelihood(given: object, where: str = "likelihood") -> Likelihood:
    """A likelihood from its name, or the object as it is."""
    if isinstance(given, Likelihood):
        return given
    name = str(given).lower().replace("-", "_")
    if name not in BY_NAME:
        raise unknown("likelihood", given, BY_NAME, where)
    return BY_NAME[name]
