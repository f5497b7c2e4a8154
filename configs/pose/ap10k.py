# The default recipe on AP-10K: five domestic species, then ten wild ones in four steps.
_base_ = ["../learn.py"]

root = "{{$MMFAUNA_DATA:data}}/ap10k"
steps = [
    ["cat", "cow", "dog", "horse", "sheep"],
    ["antelope", "deer", "zebra"],
    ["cheetah", "lion", "tiger"],
    ["fox", "wolf"],
    ["elephant", "giraffe"],
]
animals = dict(split=None, images=f"{root}/data", species=[name for step in steps for name in step])
train_dataloader = dict(dataset=dict(animals, labels=f"{root}/annotations/ap10k-train-split1.json"))
val_dataloader = dict(dataset=dict(animals, labels=f"{root}/annotations/ap10k-val-split1.json"))
test_dataloader = dict(dataset=dict(animals, labels=f"{root}/annotations/ap10k-test-split1.json"))

train_cfg = dict(steps=steps)
default_hooks = dict(memory=dict(size=500))
