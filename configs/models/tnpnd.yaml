model: TNPND
