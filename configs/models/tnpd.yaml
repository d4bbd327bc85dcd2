model: TNPD
