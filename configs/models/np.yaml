model: NP
