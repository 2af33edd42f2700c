"""What a report means for the issue ledger: what to file, note, release and resolve."""

from twogate.analysis.ledger.plan import Change, Filing, Keeper, Plan, holders, plan_ledger

__all__ = ["Change", "Filing", "Keeper", "Plan", "holders", "plan_ledger"]
