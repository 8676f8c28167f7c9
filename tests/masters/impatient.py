"""Injected into a run, so that a leader that does nothing and an authorizer that denies are found out sooner."""

from pulumi_slipway.masters import blockers, leaders, trial

trial.WORK_SECONDS, leaders.WARM_UP_SECONDS = 15, 0
blockers.DENIAL_SECONDS = 2
