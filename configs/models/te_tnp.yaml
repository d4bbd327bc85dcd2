model: TETNP
