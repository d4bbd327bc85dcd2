model: EQTNP
