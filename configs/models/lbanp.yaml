model: LBANP
