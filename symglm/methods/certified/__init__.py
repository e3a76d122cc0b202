"""The certified method: it proposes breakpoints, regions and nodes, and `symglm.proof` checks them."""

from symglm.methods.certified.advisers import advised
from symglm.proof.channels import engine

__all__ = ["advised", "expectation", "observe", "second_moment"]

observe = advised()(engine.observe)
second_moment = advised()(engine.second_moment)
expectation = advised()(engine.expectation)
