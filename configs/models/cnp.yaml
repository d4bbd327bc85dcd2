model: CNP
