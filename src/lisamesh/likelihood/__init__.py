"""The exact, sparse and meshfree likelihoods, and the F-statistic."""
