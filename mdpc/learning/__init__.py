"""`mdpc.learn`: reference agents, measured against the exact answer."""
