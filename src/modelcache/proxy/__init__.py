"""The providers' own protocols, cached: one core, which `exec` and the gate each serve over HTTP."""
