"""What `make setup`, `env`, `up` and `down` do in a project folder, once its .venv exists."""
