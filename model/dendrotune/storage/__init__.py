"""Our own formats: experiments, journals, solutions, chip models and exports."""
