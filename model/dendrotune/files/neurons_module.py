def neurons_module(runs: object) -> str:
    return '"""Neurons tuned by Dendrotune"""'
