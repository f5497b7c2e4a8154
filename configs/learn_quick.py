# The default recipe with one head in place of five.
_base_ = ["learn.py"]

model = dict(head=dict(members=1))
train_dataloader = dict(batch_size=8)
train_cfg = dict(base=dict(epochs=7), incremental=dict(epochs=7), method=dict(strength=3.0))
