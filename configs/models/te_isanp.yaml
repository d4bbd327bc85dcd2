model: TEISANP
