model: TNPA
