import logging
import time
from dataclasses import dataclass
from typing import Literal

LIMITS = {"meal": 60, "travel": 800, "equipment": 1500}


@dataclass
class Claim:
    category: Literal["meal", "travel", "equipment"]
    amount: float
    has_receipt: bool = True


@dataclass
class Verdict:
    approved: bool
    objections: list[str]


@dataclass
class Closing:
    approved: int
    total: float


def review(claim: Claim) -> Verdict:
    """Check one expense claim against the policy."""
    objections = [] if claim.has_receipt else ["it has no receipt"]
    if claim.amount > LIMITS[claim.category]:
        objections.append(f"the limit for {claim.category} is {LIMITS[claim.category]}")
    logging.info("reviewed a claim for %s", claim.category)
    return Verdict(approved=not objections, objections=objections)


def close_month(claims: list[Claim], progress, seconds_each: float = 1) -> Closing:
    """Review all of a month's claims and add up those that are approved. It takes a while."""
    approved = []
    for number, claim in enumerate(claims, 1):
        time.sleep(seconds_each)  # in place of slow work, such as asking a model
        if review(claim).approved:
            approved.append(claim.amount)
        progress(number, len(claims), f"{number} reviewed")
    return Closing(approved=len(approved), total=sum(approved))
