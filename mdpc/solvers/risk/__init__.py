"""The law of a policy's return: its variance, distribution function, quantiles and CVaR."""
