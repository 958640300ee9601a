"""A user's model as a function on arrays, and what can be learnt about it by calling it.

`predictor` is the contract, and `modules` and `callables` adapt torch and everything else to it.
`network` probes a predictor, and is what the games call.
"""
