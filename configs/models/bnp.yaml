model: BNP
