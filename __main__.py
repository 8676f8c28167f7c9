import pulumi_slipway

pulumi_slipway.run_stack()
