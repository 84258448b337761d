"""Coal injection, measured in tuyere video."""
