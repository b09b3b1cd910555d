.PHONY: cluster check-deploy

cluster: install
	@deploy/local-cluster.sh .cluster

# The validators are many and seldom needed, so they get an environment of their own.
check-deploy: install
	$(PYTHON) -m venv $(VENV)/deploy
	$(VENV)/deploy/bin/pip install --quiet --requirement deploy/validators.txt
	$(VENV)/deploy/bin/python deploy/validate.py
