"""The kinds of part that this plugin adds to MMEngine's registries."""

from mmengine.registry import Registry

#: How a step is learned: subclasses of `methods.base.Method`.
METHODS = Registry("continual-learning method", scope="mmpose")
#: Which animals are remembered: subclasses of `memory.selectors.Selector`.
SELECTORS = Registry("exemplar selector", scope="mmpose")
