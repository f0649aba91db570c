"""Gangs: pods that are placed all together or not at all, and room held for them."""

from berth_plugins.gangs.backfill import Backfill
from berth_plugins.gangs.plugin import Coscheduling, Gang

__all__ = ["Backfill", "Coscheduling", "Gang"]
