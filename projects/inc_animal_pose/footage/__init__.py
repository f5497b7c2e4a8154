"""The footage recipe: small networks for one species under one kind of camera.

A locator finds each animal's centre and heading in the shrunken frame. A pose network then sees a
crop that is turned to that heading, so it need not learn every rotation. `predictor` and all that
it imports load no torch.
"""
