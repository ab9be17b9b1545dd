"""Things that turn DAC settings into EPSP amplitudes."""
