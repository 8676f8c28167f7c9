"""Injected into a run, so that a leader that does nothing is found out sooner."""

from pulumi_slipway.masters import leaders, trial

trial.WORK_SECONDS, leaders.WARM_UP_SECONDS = 15, 0
