model: CANP
