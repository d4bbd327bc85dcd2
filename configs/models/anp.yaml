model: ANP
