"""The reasons to move pods, one a module."""

from berth_plugins.rebalance.goals.defragment import Defragment
from berth_plugins.rebalance.goals.drain import Drain
from berth_plugins.rebalance.goals.goal import Goal
from berth_plugins.rebalance.goals.load import Load
from berth_plugins.rebalance.goals.pack import Pack
from berth_plugins.rebalance.goals.policy import Policy
from berth_plugins.rebalance.goals.spread import Spread
from berth_plugins.rebalance.names import GoalName

GOALS: dict[GoalName, type[Goal]] = {
    GoalName.PACK: Pack,
    GoalName.SPREAD: Spread,
    GoalName.DEFRAGMENT: Defragment,
    GoalName.LOAD: Load,
    GoalName.DRAIN: Drain,
    GoalName.POLICY: Policy,
}
