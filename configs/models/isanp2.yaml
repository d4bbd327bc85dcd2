model: ISANP2
