# Whether the default recipe's k-DPP earns its place. One head keeps the runs short.
title = "Choosing exemplars in the default recipe"
config = "configs/learn_quick.py"
seeds = [0, 1, 2, 3, 4]
small = dict(config=config)  # It runs on a CPU as it is.

selector = "default_hooks.memory.selector"
settings = {f"Memory {n}": {"default_hooks.memory.size": n} for n in (20, 85)}
variants = {"Random": {selector: dict(type="Random")}, "Typical k-DPP": {}}
