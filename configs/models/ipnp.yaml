model: IPNP
