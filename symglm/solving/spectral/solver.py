"""The claims that `solve` makes for a chain with given spectra."""

from dataclasses import replace

from flint import arb

from symglm.errors import ConvergenceError, NoProofError
from symglm.solving.estimates import Located
from symglm.solving.landscape import Branch
from symglm.solving.moves import UndecidedError
from symglm.solving.report import Claim, Solver
from symglm.solving.spectral.ball_chain import SpectralBallChain
from symglm.solving.spectral.bounds import Box
from symglm.solving.spectral.proof import Search, enclose

_FAILURES = (UndecidedError, NoProofError, ConvergenceError)


class SpectralSolver(Solver):
    """A fixed point is enclosed first, and then, if the search allows, proved to be the best or the uninformed one."""

    chain: SpectralBallChain

    def __post_init__(self) -> None:
        super().__post_init__()
        self._survey = Search(self.chain)
        self._boxes: dict[tuple[Branch, int], Box] = {}

    def _is_provable(self, part: str) -> bool:
        """Not by the proofs for Gaussian weights."""
        return False

    def _enclosed(self, branch: Branch, digits: int) -> Box:
        self._pace(digits)
        if (branch, digits) not in self._boxes:
            self._boxes[branch, digits] = enclose(self.chain, branch, digits)
        return self._boxes[branch, digits]

    def best(self, digits: int, tolerance: arb) -> Claim:
        branch = self.found.best
        if self.chain.method != "certified" or not self.chain.links:
            return super().best(digits, tolerance)
        try:
            box = self._enclosed(branch, digits)
        except _FAILURES as error:
            self.doubts.setdefault("best", f"not enclosed: {error}")
            return super().best(digits, tolerance)
        if "best" not in self.doubts:
            try:
                box = self._survey.best(box)
            except _FAILURES as error:
                self.doubts["best"] = f"not proved global: {error}"
        rivals = [b for b in self.found.branches if b.stable and abs(b.cost - branch.cost) < 1e-9 * (1 + abs(b.cost))]
        if "best" in self.doubts and len(rivals) > 1:
            return super().best(digits, tolerance)
        cost = box.cost(tolerance)
        return Claim({branch: Located(box.balls(), cost)}, cost, self.doubts.get("best"), is_enclosed=True)

    def uninformed(self, digits: int, best: Claim) -> Claim:
        branch = self.found.uninformed
        if self.chain.method != "certified":
            return super().uninformed(digits, best)
        try:
            box = self._enclosed(branch, digits)
        except _FAILURES as error:
            self.doubts.setdefault("uninformed", f"not enclosed: {error}")
            return super().uninformed(digits, best)
        claim = Claim({branch: Located(box.balls(), arb.nan())}, arb.nan(), is_enclosed=True)
        if "uninformed" not in self.doubts:
            try:
                return Claim({branch: Located(self._survey.uninformed(box), arb.nan())}, arb.nan())
            except _FAILURES as error:
                self.doubts["uninformed"] = f"not proved: {error}"
        return replace(claim, doubt=self.doubts["uninformed"])
