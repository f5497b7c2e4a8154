# The default recipe with one head in place of four.
_base_ = ["learn.py"]

model = dict(head=dict(members=1))
