model: ISANP
