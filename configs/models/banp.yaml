model: BANP
