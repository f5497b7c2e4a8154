# What the pose paper's studies share: the model, the seeds, the memories and every variant.
config = "configs/pose/fastpose.py"
seeds = [0, 1, 2]

size, selector = "default_hooks.memory.size", "default_hooks.memory.selector"
method, copies = "train_cfg.method", "train_dataloader.dataset.exemplar_augmentations"

# A variant is plain replay of unaugmented exemplars, unless it says otherwise.
options = {copies: []}
settings = {f"Memory {n}": {size: n} for n in (1000, 500)}
# The same shares of a training set of 874 animals.
small = dict(
    config="configs/pose/mobilenet.py", settings={f"Memory {n}": {size: n} for n in (170, 85)}
)
three_then_two = [["cat", "cow", "dog"], ["horse"], ["sheep"]]

oracle = {"default_hooks.memory": dict(type="ExemplarMemoryHook", selector=dict(type="Random"))}
fine_tuning = {"default_hooks.memory": dict(type="ExemplarMemoryHook", size=0)}
random = {selector: dict(type="Random")}
herding = {selector: dict(type="NearestToMean")}
clustered = {selector: dict(type="ClusteredKDPP")}
rbf = {selector: dict(type="RBFKDPP", gamma=50)}
whole_method = {**rbf, copies: [dict(type="LimbTPS")]}
rivals = {
    "Adapted iCaRL": {**herding, method: dict(type="ICaRL")},
    "Adapted EEIL": {**herding, method: dict(type="EEIL")},
    "Adapted DER++": {selector: dict(type="Reservoir"), method: dict(type="DERPP")},
    "Adapted GDumb": {selector: dict(type="GreedyBalance")},
    "RBF k-DPP + TPS": whole_method,
}
